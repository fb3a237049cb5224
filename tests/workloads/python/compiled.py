"""Spends its time in two functions that numba has compiled. With a word, it writes a perf map."""

import os
import sys

import numba
import numpy


@numba.njit
def spread(prices, depth):
    total = 0.0
    for price in prices:
        total += (price * price + depth) ** 0.5
    # A function that calls itself is not inlined.
    return total if depth == 0 else total + spread(prices, depth - 1) * spread(prices[:1], 0)


def write_map(libraries):
    """numba has no switch for one."""
    starts = sorted({(start, function.name) for library in libraries
                     for function in library.get_defined_functions()
                     if (start := library.get_pointer_to_function(function.name))})
    ends = [start for start, _ in starts[1:]]
    with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
        for (start, name), end in zip(starts, ends):
            kind = "wrapper" if "cpython" in name else "spread" if "spread" in name else name
            file.write(f"{start:x} {end - start:x} {kind}\n")


def main():
    prices = numpy.arange(100_000.0)
    spread(prices, 2)
    if sys.argv[1:]:
        write_map(overload.library for overload in spread.overloads.values())
    print("ready", flush=True)
    while True:
        spread(prices, 2)


main()
