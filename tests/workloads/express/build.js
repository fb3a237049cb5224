// Usage: node build.js HOW
// Builds src/ in the current folder as dist/server.js. NODE_PATH leads to the tools.
const fs = require('fs');

const UNUSED = ['./inherits_browser.js'];  // Debian has it in a package for browsers

function tsc(outDir, options) {
  const ts = require('typescript');
  ts.createProgram(['src/server.ts'], {
    outDir, noCheck: true, types: [], lib: ['lib.es5.d.ts'], esModuleInterop: true, sourceMap: true,
    target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.CommonJS, ...options,
  }).emit();
}

const esbuild = (options) => require('esbuild').buildSync({
  entryPoints: ['src/server.ts'], outfile: 'dist/server.js', bundle: true, minify: true,
  platform: 'node', sourcemap: true, preserveSymlinks: true, logLevel: 'error', external: UNUSED,
  ...options,
});

function webpack(minimize) {
  tsc('lib', { module: require('typescript').ModuleKind.ES2022, inlineSources: true });
  require('webpack')({
    mode: 'production', target: 'node', devtool: 'source-map', entry: './lib/server.js',
    output: { filename: 'server.js' }, resolve: { symlinks: false }, optimization: { minimize },
    externals: Object.fromEntries(UNUSED.map((name) => [name, `commonjs ${name}`])),
    module: { rules: [{ test: /lib.\w+\.js$/, use: require.resolve('source-map-loader') }] },
  }, (error, result) => {
    if (error || result.hasErrors()) throw error ?? result.toString();
  });
}

const read = (path) => fs.readFileSync(path, 'utf8');

function write(code, map) {
  fs.writeFileSync('dist/server.js', code);
  fs.writeFileSync('dist/server.js.map', map);
}

const builds = {
  'tsc': () => tsc('dist'),
  'esbuild': () => esbuild(),
  'inline': () => esbuild({ sourcemap: 'inline', charset: 'utf8', banner: { js: '/* 🛒 */' } }),
  'unlinked': () => esbuild({ sourcemap: 'external', sourcesContent: false }),
  'webpack': () => webpack(true),
  'webpack-plain': () => webpack(false),
  'terser': async () => {
    esbuild({ minify: false });
    const { code, map } = await require('terser').minify(read('dist/server.js'), {
      toplevel: true, sourceMap: { content: read('dist/server.js.map'), url: 'server.js.map', includeSources: true },
    });
    write(code, map);
  },
  // Two bundles, one after the other on a line.
  'index': () => {
    esbuild({ entryPoints: ['src/fraud.ts'], format: 'iife', sourcemap: 'external' });
    const first = read('dist/server.js').trimEnd();
    const sections = [{ offset: { line: 0, column: 0 }, map: JSON.parse(read('dist/server.js.map')) }];
    esbuild();
    sections.push({ offset: { line: 0, column: first.length }, map: JSON.parse(read('dist/server.js.map')) });
    write(first + read('dist/server.js'), JSON.stringify({ version: 3, sections }));
  },
};
builds[process.argv[2]]();
