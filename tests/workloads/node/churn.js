// Makes functions and has the collector free and move them. Function N is in file N, and only lane
// N % 3 calls it. Run it with --expose-gc.
const vm = require('vm');

const lanes = [
  function lane0(f) { f(); },
  function lane1(f) { f(); },
  function lane2(f) { f(); },
];
const make = (n) => vm.runInThisContext(
  `(function f${n}() { let x = 0; for (let i = 0; i < 4e6; ++i) x = (x * 31 + i) | 0; return x; })`,
  { filename: `g${n}.js` });

function churn() {
  require('fs').writeSync(1, 'ready\n');
  const live = [];
  for (let n = 10000; ; ++n) {
    live[n % 5] = { n, f: make(n) };
    const older = live[(n * 7) % 5] ?? live[n % 5];
    lanes[n % 3](live[n % 5].f);
    lanes[older.n % 3](older.f);
    if (n % 2 === 0) global.gc();
  }
}

if (process.argv[2] === 'worker') {
  // Meanwhile the main thread runs a script whose number is higher than any of the worker's.
  for (let i = 0; i < 5000; ++i) vm.runInThisContext(`${i}`);
  setInterval(vm.runInThisContext('(function late() { for (let i = 0; i < 4e6; ++i); })'), 10);
  new (require('worker_threads').Worker)(__filename);
} else {
  churn();
}
