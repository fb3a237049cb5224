// An ASP.NET program. TROUBLE in the environment says what is wrong with it.
using System;
using System.Collections.Generic;
using System.Threading;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

static class Bank {
  static readonly string Trouble = Environment.GetEnvironmentVariable("TROUBLE");
  static readonly object[] Accounts = { new(), new() };
  static readonly List<string>[] Recent = new List<string>[16];
  static int requests;

  static void Move(object from, object to, bool audited) {
    lock (from) {
      if (audited) Thread.Sleep(20);
      lock (to) {}
    }
  }

  static List<string> BuildStatement(int rows) {
    var statement = new List<string>();
    for (int row = 0; row < rows; row++) statement.Add(new string('=', 40));
    return statement;
  }

  static string Serve() {
    int request = Interlocked.Increment(ref requests);
    bool crossed = Trouble == "deadlock" && request > 20;
    int first = crossed ? request % 2 : 0;
    Move(Accounts[first], Accounts[1 - first], crossed);
    var statement = Recent[request % Recent.Length] = BuildStatement(Trouble == "gc" ? 100_000 : 100);
    return statement[0];
  }

  static void Main() {
    var builder = WebApplication.CreateBuilder();
    builder.Logging.ClearProviders();
    var application = builder.Build();
    application.MapGet("/", Serve);
    application.Run("http://127.0.0.1:8080");
  }
}
