// Compiles a file with the C# compiler's library over and over, as a build server does.
using System;
using System.IO;
using System.Linq;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;

string source = File.ReadAllText(args[0]);
var framework = Directory.GetFiles(Path.GetDirectoryName(typeof(object).Assembly.Location), "*.dll")
    .Select(path => MetadataReference.CreateFromFile(path)).ToList();
var options = new CSharpCompilationOptions(
    OutputKind.DynamicallyLinkedLibrary, optimizationLevel: OptimizationLevel.Release,
    allowUnsafe: true, concurrentBuild: false);
for (;;) {
  var trees = Enumerable.Range(0, 10).Select(
      i => CSharpSyntaxTree.ParseText(source.Replace("namespace Shop", $"namespace Shop{i}")));
  var result = CSharpCompilation.Create("Shop", trees, framework, options).Emit(new MemoryStream());
  if (!result.Success) throw new InvalidOperationException(string.Join("\n", result.Diagnostics));
  Console.WriteLine("compiled");
}
