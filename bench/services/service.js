// An HTTP server under load from its own clients. It prints a line for each unit of work.
const fs = require('fs');
const http = require('http');

const render = (count) => JSON.stringify(Array.from({ length: count }, (_, id) => (
  { id, tags: [1, 2, 3, 4, 5, 6, 7, 8].map((j) => String(id * j)).sort() })));
const server = http.createServer((request, response) => {
  response.end(render(Number(request.url.slice(1))));
});
const agent = new http.Agent({ keepAlive: true });
let answers = 0;

function ask() {
  const path = `/${20 + (answers % 50)}`;
  http.get({ agent, host: '127.0.0.1', port: server.address().port, path }, async (response) => {
    let body = '';
    for await (const chunk of response) body += chunk;
    if (JSON.parse(body).length > 0 && ++answers % 100 === 0) fs.writeSync(1, '\n');
    ask();
  }).on('error', ask); // the server hangs up on a client that was long without a CPU
}

server.listen(0, '127.0.0.1', () => [1, 2, 3, 4].forEach(ask));
