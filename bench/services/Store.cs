// An ASP.NET server with a controller and a minimal API, and a client that keeps it busy.
using System;
using System.Collections.Generic;
using System.ComponentModel.DataAnnotations;
using System.Linq;
using System.Net.Http;
using System.Net.Http.Json;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.SetMinimumLevel(LogLevel.Warning);
builder.Services.AddControllers();
builder.Services.AddSingleton(Enumerable.Range(0, 500)
    .Select(i => new Product(i, $"product {i * 7919 % 500}", i % 97 + 0.5m)).ToList());
var app = builder.Build();
app.Urls.Add("http://127.0.0.1:0");
app.MapControllers();
app.MapGet("/products", (List<Product> all, string like) =>
    all.Where(each => each.Name.Contains(like)).OrderBy(each => each.Name).Take(20));
app.Lifetime.ApplicationStarted.Register(() => {
  Console.WriteLine("ready");
  if (args.Length > 0) return;  // it is left idle
  for (int i = 0; i < 4; ++i) Task.Run(() => Ask(new Uri(app.Urls.First())));
});
if (args is ["awaits"]) await app.RunAsync(); else app.Run();

static async Task Ask(Uri server) {
  using var client = new HttpClient(new SocketsHttpHandler {UseProxy = false}) {BaseAddress = server};
  for (int turn = 1;; ++turn) {
    var found = await client.GetFromJsonAsync<Product[]>($"/products?like={turn % 10}");
    using var answer = await client.PostAsJsonAsync(
        "/orders", new Order("ann@example.com", found.Take(3).ToArray()));
    answer.EnsureSuccessStatusCode();
    if (turn % 100 == 0) Console.WriteLine("ordered");
  }
}

public record Product(int Id, [StringLength(40)] string Name, [Range(0, 100)] decimal Price);
public record Order([RegularExpression(@"\w+@[\w.]+")] string Buyer, [Required] Product[] Products);

[ApiController, Route("orders")]
public class OrdersController : ControllerBase {
  [HttpPost]
  public async Task<IActionResult> Place(Order order) {
    await Task.Yield();
    return Ok(new {order.Buyer, Total = order.Products.Sum(each => each.Price)});
  }
}
