export interface Item {
  name: string;
  cents: number;
}

export class Cart {
  readonly items: Item[] = [];

  constructor(count: number) { // START Cart
    for (let i = 0; i < count; i++) this.items.push({ name: `größe ${i}`, cents: i % 997 });
  }

  sum(): number { // START sum
    let cents = 0;
    for (const item of this.items) cents += item.cents * Math.sqrt(item.cents); // LINE sum
    return cents;
  }
}

export function computeDiscount(cart: Cart, rounds: number): number { // START computeDiscount
  let best = 0;
  for (let i = 0; i < rounds; i++) best = Math.max(best, cart.sum() % (i + 1)); // LINE computeDiscount
  return best;
}
