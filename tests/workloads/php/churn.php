<?php
// A request whose functions are new, and gone when it ends. Those of the next take their addresses.
// Function N runs in lane N % 3.

function lane0(string $function): int
{
    return $function() + 1;
}

function lane1(string $function): int
{
    return $function() + 1;
}

function lane2(string $function): int
{
    return $function() + 1;
}

function source(int $n): string
{
    return "function g$n() { for (\$s = \$i = 0; \$i < 300000; \$i++) \$s += \$i % 7; return \$s; }
            function f$n() { return g$n() + 1; }";
}

// Given a folder, it deploys them there instead, and restarts opcache for the next request.
if ($folder = getenv('DEPLOY')) {
    $n = (int) @file_get_contents("$folder/number");
    if ($n) require "$folder/code.php";
    file_put_contents("$folder/number", $next = random_int(100000, 999999));
    file_put_contents("$folder/code.php", '<?php ' . source($next));
    opcache_reset() or exit;
} else {
    eval(source($n = random_int(100000, 999999)));
}
echo $n ? ('lane' . $n % 3)("f$n") : 0, "\n";
