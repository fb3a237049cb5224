// With cgo, requests do their work in C.
package main

/*
static volatile unsigned long sum;

static void spin_in_c(long rounds) {
  while (rounds-- > 0) sum = sum * 6364136223846793005UL + 1;
}
*/
import "C"

func init() { compute = func(rounds int) { C.spin_in_c(C.long(rounds)) } }
