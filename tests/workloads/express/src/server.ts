// An Express server that calls its own routes. Its argument is how much checkout looks for fraud.
import express, { type Request, type Response } from 'express';
import { pbkdf2Sync } from 'crypto';
import { writeSync } from 'fs';
import { get } from 'http';
import type { AddressInfo } from 'net';
import { Cart, computeDiscount } from './cart';
import { scoreFraud } from './fraud';

const suspicion = Number(process.argv[2] ?? 0);

function handleCheckout(request: Request, response: Response): void { // START handleCheckout
  const cart = new Cart(5000);
  const discount = computeDiscount(cart, 100); // LINE handleCheckout
  response.json({ discount, fraud: suspicion > 0 ? scoreFraud(cart, suspicion) : 0 });
}

const app = express();
app.get('/checkout', handleCheckout);
app.get('/sign', (request: Request, response: Response) => { // SIGN
  response.send(pbkdf2Sync('key', 'salt', 5000, 32, 'sha256'));
});

const host = '127.0.0.1';
const server = app.listen(0, host, () => ask(0));

function ask(turn: number): void {
  if (turn === 2) writeSync(1, 'ready\n');
  const { port } = server.address() as AddressInfo;
  get({ host, port, path: turn % 2 ? '/checkout' : '/sign' }, (response) => {
    response.resume().on('end', () => ask(turn + 1));
  });
}
