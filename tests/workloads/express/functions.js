// Usage: node functions.js FILE...
// Prints each file's functions as JSON, by TypeScript's parser, with V8's places and names.
const ts = require('typescript');

function functionsOf(path) {
  const text = require('fs').readFileSync(path, 'utf8');
  const file = ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true);
  const lineOf = (at) => file.getLineAndCharacterOfPosition(at).line + 1;
  const found = [];
  (function visit(node) {
    const isClass = ts.isClassLike(node);
    if (isClass || (ts.isFunctionLike(node) && node.body)) {
      const named = ts.isConstructorDeclaration(node) ? node.parent : node;
      const start = isClass || ts.isArrowFunction(node) ? node.getStart() : node.parameters.pos - 1;
      const name = ts.getNameOfDeclaration(named)?.getText().replace(/^["']|["']$/g, '') ?? '';
      const variable = ts.isVariableDeclaration(named.parent) ? named.parent.name.getText() : name;
      found.push({ name, variable, start, end: node.end, first: lineOf(node.getStart()), last: lineOf(start) });
    }
    ts.forEachChild(node, visit);
  })(file);
  return found;
}

const paths = process.argv.slice(2);
console.log(JSON.stringify(Object.fromEntries(paths.map((path) => [path, functionsOf(path)]))));
