import type { Cart } from './cart';

type Score = (cart: Cart, rounds: number) => number;

export const scoreFraud: Score = (cart, rounds) => { // START scoreFraud
  let score = 0;
  for (let i = 0; i < rounds; i++) {
    for (const { name } of cart.items) score = (score * 31 + name.charCodeAt(i % 7)) | 0;
  }
  return score;
};
