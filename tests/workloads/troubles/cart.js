// TROUBLE in the environment says what is wrong with it.
const trouble = process.env.TROUBLE;

function spend(milliseconds) {
  const end = performance.now() + milliseconds;
  let sum = 0;
  while (performance.now() < end) for (let i = 1; i < 5000; i++) sum += Math.sqrt(i);
  return sum;
}

function rebuildIndex() {
  const end = Date.now() + 300;
  let sum = 0;
  while (Date.now() < end) for (let i = 1; i < 50000; i++) sum += Math.sqrt(i);
  return sum;
}

function applyCoupons(rounds) {
  let sum = 0;
  for (let i = 1; i < rounds; i++) sum += Math.log(i);
  return sum;
}

const sessions = new Map();

function rememberSession(request) {
  sessions.set(sessions.size, { headers: request.headers, basket: new Array(1000).fill(0) });
}

if (trouble === "stall") setInterval(rebuildIndex, 1000);
require("http")
  .createServer((request, response) => {
    if (trouble === "memory-growth") rememberSession(request);
    const rounds = { cpu: 5e6, regression: 3e5 }[trouble] ?? 0;
    response.end(String(spend(0.7) + applyCoupons(rounds)));
  })
  .listen(8080, "127.0.0.1");
