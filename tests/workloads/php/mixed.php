<?php
// Runs the function that its argument names, for ever.

function spin(int $turns = 3000000): int
{
    for ($sum = $i = 0; $i < $turns; $i++) $sum += $i % 7;
    return $sum;
}

// From 8.4, preg_match has no frame of its own.
function matching(): void
{
    static $text;
    $text ??= str_repeat('ember ash coal ', 100000);
    if (preg_match('/(\w+) (?:\w+ ){2}\1\d/', $text)) exit("it matched\n");
}

function baking(): void
{
    while (true) Fiber::suspend(spin());
}

function fibers(): void
{
    static $fiber;
    if ($fiber === null) ($fiber = new Fiber('baking'))->start();
    $fiber->resume();
    spin();
}

trait Greets
{
    public function greet(): int
    {
        return spin() + 1;
    }
}

class Host
{
    use Greets;
}

class Guest
{
    use Greets;
}

function hosting(): int
{
    return (new Host())->greet() + 1;
}

function visiting(): int
{
    return (new Guest())->greet() + (new class extends Host {
        public function __invoke(): int
        {
            return spin() + 1;
        }
    })();
}

// One function's text, in two classes.
function twins(): void
{
    hosting();
    visiting();
}

function deep(int $depth = 2000): int
{
    return ($depth > 0 ? deep($depth - 1) : spin(30000000)) + 1;
}

// Assignments go through the JIT's stubs, and changes of type leave its traces.
function juggling(): void
{
    static $values = [1, 2.5, 'three', [4], null, true];
    static $box;
    $box ??= new stdClass();
    for ($i = 0; $i < 3000000; $i++) {
        $value = $values[$i * $i % 11 % 6];
        $box->last = $value;
        $kept[$i % 3] = $value;
        $sum = is_numeric($value) ? $value + 1 : 0;
    }
}

function waiting(): void
{
    sleep(1000); // LINE waiting
}

echo "ready\n";
while (true) $argv[1]();
