<?php
// One known chain: a method, generators that delegate, a callback of an internal function, a magic
// method and recursion. With the argument "jit", it insists on that.

namespace Shop;

function work(): int
{
    for ($sum = $i = 0; $i < Café::$turns; $i++) $sum += $i % 7; // LINE work
    return $sum;
}

function descend(int $depth): int
{
    return ($depth > 1 ? descend($depth - 1) : work()) + 1; // LINE descend
}

class Café
{
    public static int $turns = 100; // until every function is hot

    public function __call(string $name, array $arguments): int
    {
        return descend(20) + 1;
    }

    public function orders(): \Generator
    {
        yield from $this->batches(); // LINE orders
    }

    private function batches(): \Generator
    {
        yield from $this->items();
    }

    private function items(): \Generator
    {
        while (true) yield \array_map(fn ($item) => $this->price($item) + 1, [1]);
    }

    public static function open(): void
    {
        $count = 0;
        foreach ((new self())->orders() as $order) { // LINE open
            if (++$count != 1000) continue;
            self::$turns = 100000000;
            echo "ready\n";
        }
    }
}

if (($argv[1] ?? '') == 'jit' && !opcache_get_status()['jit']['on']) exit("the JIT is off\n");
Café::open();
