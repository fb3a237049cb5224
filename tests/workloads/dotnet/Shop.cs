// Programs whose stacks are known. The first argument picks one.
// After a change, run tests/fixtures/dotnet/make.py.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

static class Program {
  public static long Sink;

  static void Main(string[] words) {
    Console.WriteLine("ready");
    for (;;) {
      switch (words[0]) {
        case "chain": Sink += Chain.Serve().Result; break;
        case "descend": Sink += Chain.Descend(20); break;
        case "loop": Mixed.Loop(); break;
        case "library": Mixed.Library(); break;
        case "funclets": Mixed.Funclets(); break;
        case "throw": Mixed.Throw(); break;
        case "callback": Mixed.Sort(); break;
        case "stubs": Mixed.Dispatch(); break;
        case "allocate": Mixed.Allocate(); break;
        case "pause": Mixed.Pause(); break;
        case "emit": Churn.Emit(); break;
        case "dynamic": Churn.Run(Churn.Dynamic); break;
        case "unload": Churn.Run(Churn.Collectible); break;
        case "wait": Waits.Start(); break;
      }
    }
  }

  [MethodImpl(NoInlining)]
  public static long Spin(int turns) {
    long sum = 1;
    for (int i = 0; i < turns; ++i) sum = sum * 31 + i;  // LINE Spin
    return sum;
  }
}

static class Chain {
  class Shelf<TItem> {
    [MethodImpl(NoInlining)]
    public static long Each<TKey>(TKey key, Func<int, long> visit) {
      return visit(20) + 1;  // LINE Each
    }
  }

  [MethodImpl(NoInlining)]
  public static async Task<long> Serve() {
    await Task.CompletedTask;
    return Shelf<string>.Each(7, [MethodImpl(NoInlining)] (depth) => Descend(depth) + 1);
  }

  [MethodImpl(NoInlining)]
  public static long Descend(int depth) {
    if (depth > 1) return Descend(depth - 1) * 3 + depth;  // LINE Descend
    return Work() + 1;  // LINE Descend
  }

  // Leaf is so small that it gets no frame pointer, and is mostly prologue and epilogue.
  [MethodImpl(NoInlining)]
  static long Work() {
    long sum = 0;
    for (int i = 0; i < 10000000; ++i) sum += Leaf(i);
    return sum;

    [MethodImpl(NoInlining)]
    static long Leaf(int i) => Program.Spin(i & 7) + 1;
  }
}

static unsafe class Mixed {
  // It is called once, so it runs in code that has replaced its first tier's on the stack.
  [MethodImpl(NoInlining)]
  public static void Loop() {
    for (long i = 0; i >= 0; ++i) Program.Sink += Program.Spin(8);
  }

  [MethodImpl(NoInlining)]
  public static void Library() {
    var sorted = new SortedDictionary<string, object>(StringComparer.Ordinal);
    for (int i = 0; i < 2000; ++i) sorted[(i * 7919 % 2003).ToString()] = sorted;
  }

  [MethodImpl(NoInlining)]
  static bool Filter() => Program.Spin(1000000) != 0;

  [MethodImpl(NoInlining)]
  static void Handle() => Program.Sink += Program.Spin(1000000);

  [MethodImpl(NoInlining)]
  static void Clean() => Program.Sink += Program.Spin(1000000);

  // Without optimisation, a `finally` is called even when nothing was thrown.
  [MethodImpl(NoInlining | NoOptimization)]
  public static void Funclets() {
    try {
      Fail();
    } catch (InvalidOperationException) when (Filter()) {
      Handle();
    } finally {
      Clean();
    }
  }

  [MethodImpl(NoInlining)]
  static void Fail() => throw new InvalidOperationException();

  [MethodImpl(NoInlining)]
  public static void Throw() {
    try {
      Fail();
    } catch (InvalidOperationException) {
    }
  }

  [DllImport("libc")]
  static extern void qsort(int* first, nint count, nint size,
                           delegate* unmanaged<int*, int*, int> compare);

  [UnmanagedCallersOnly]
  static int Compare(int* a, int* b) => (int)(Program.Spin(100) & 0) + *a - *b;

  [MethodImpl(NoInlining)]
  public static void Sort() {
    int* numbers = stackalloc int[1000];
    for (int i = 0; i < 1000; ++i) numbers[i] = i * 7919 % 1009;
    qsort(numbers, 1000, sizeof(int), &Compare);
  }

  interface IPart { void Keep(object other); }
  class Part<T> : IPart {
    object kept;
    public void Keep(object other) => kept = other;
  }
  static readonly IPart[] Parts = {new Part<int>(), new Part<long>(), new Part<byte>(),
                                   new Part<char>(), new Part<bool>()};

  [MethodImpl(NoInlining)]
  public static void Dispatch() {
    for (int i = 0; i < 100000; ++i) Parts[i % Parts.Length].Keep(Parts);
  }

  static readonly object[] Kept = new object[200000];

  [MethodImpl(NoInlining)]
  public static void Allocate() {
    for (int i = 0; i < Kept.Length; ++i) Kept[i] = new object[8];
  }

  // Without a loop or a call, it has no point at which it can be stopped, but for its return.
  [MethodImpl(NoInlining | AggressiveOptimization)]
  static double Divide(double x) => 1 / (2 + 1 / (2 + 1 / (2 + 1 / (2 + 1 / (2 + 1 / x)))));

  [MethodImpl(NoInlining | AggressiveOptimization)]
  static void Bystander() {
    for (double x = 1;;) x = Divide(x);
  }

  public static void Pause() {
    new Thread(Bystander) {Name = "bystander"}.Start();
    for (;;) Allocate();
  }
}

// Code that comes and goes. A function's number, modulo three, is that of the lane that calls it.
static class Churn {
  [MethodImpl(NoInlining)] static long lane0(Func<long> run) => run() + 1;
  [MethodImpl(NoInlining)] static long lane1(Func<long> run) => run() + 2;
  [MethodImpl(NoInlining)] static long lane2(Func<long> run) => run() + 3;

  [MethodImpl(NoInlining)]
  public static long f00000() => Program.Spin(3000000) + 1;

  [MethodImpl(NoInlining)]
  static void RunOne(Func<int, Func<long>> make, int number) {
    Func<long> run = make(number);
    Program.Sink += number % 3 == 0 ? lane0(run) : number % 3 == 1 ? lane1(run) : lane2(run);
  }

  public static void Run(Func<int, Func<long>> make) {
    for (int number = 1; number < 100000; ++number) {
      RunOne(make, number);
      GC.Collect();
      GC.WaitForPendingFinalizers();
    }
  }

  static void CallSpin(ILGenerator code) {
    code.Emit(OpCodes.Ldc_I4, 3000000);
    code.Emit(OpCodes.Call, typeof(Spinner).GetMethod("Spin"));
    code.Emit(OpCodes.Neg);
    code.Emit(OpCodes.Ret);
  }

  public static Func<long> Dynamic(int number) {
    var method = new DynamicMethod($"f{number:D5}", typeof(long), null, typeof(Churn));
    CallSpin(method.GetILGenerator());
    return method.CreateDelegate<Func<long>>();
  }

  // Copies of this assembly, which differ in one name and nothing else.
  public static Func<long> Collectible(int number) {
    byte[] image = File.ReadAllBytes(typeof(Churn).Assembly.Location);
    string name = $"f{number:D5}";
    int at = image.AsSpan().IndexOf(Encoding.ASCII.GetBytes(nameof(f00000)));
    Encoding.ASCII.GetBytes(name).CopyTo(image, at);
    var context = new AssemblyLoadContext(name, isCollectible: true);
    Type type = context.LoadFromStream(new MemoryStream(image)).GetType("Shop.Churn");
    context.Unload();
    return type.GetMethod(name).CreateDelegate<Func<long>>();
  }

  // As proxy and serialiser generators do.
  public static void Emit() {
    ModuleBuilder module = AssemblyBuilder
        .DefineDynamicAssembly(new AssemblyName("Proxies"), AssemblyBuilderAccess.Run)
        .DefineDynamicModule("Proxies");
    TypeBuilder other = module.DefineType("Made.Other");
    TypeBuilder proxy = module.DefineType("Made.Proxy");
    // Out of their types' order, so the metadata needs its table of indirections.
    foreach (var (type, name) in new[] {(proxy, "First"), (other, "Second"), (proxy, "Forward")}) {
      CallSpin(type.DefineMethod(name, MethodAttributes.Public | MethodAttributes.Static,
                                 typeof(long), null).GetILGenerator());
    }
    other.CreateType();
    var run = proxy.CreateType().GetMethod("Forward").CreateDelegate<Func<long>>();
    for (;;) Program.Sink += lane0(run);
  }
}

public static class Spinner {
  public static long Spin(int turns) => Program.Spin(turns);
}

static class Waits {
  static readonly object Ledger = new();

  static void Hold() {
    lock (Ledger) Thread.Sleep(Timeout.Infinite);
  }

  static void Post() {
    lock (Ledger) ++Program.Sink;
  }

  static void Consume() {
    foreach (int job in new BlockingCollection<int>().GetConsumingEnumerable()) Program.Sink += job;
  }

  public static void Start() {
    new Thread(Consume) {Name = "consumer"}.Start();
    var holder = new Thread(Hold) {Name = "holder"};
    holder.Start();
    for (; Monitor.TryEnter(Ledger); Thread.Sleep(10)) Monitor.Exit(Ledger);
    new Thread(Post) {Name = "poster"}.Start();
    using var timer = new Timer(_ => ++Program.Sink, null, 0, 200);
    Console.WriteLine("waiting");
    holder.Join();
  }
}
