// Two endpoints that share all their code, three to one, under pprof labels. It prints each
// request's trace, span and endpoint. With the argument "plain", it sets none.
package main

import (
	"context"
	"fmt"
	"math/rand"
	"os"
	"runtime/pprof"
	"strconv"
	"syscall"
)

var sum uint64

//go:noinline
func spin(rounds int) {
	value := sum
	for i := 0; i < rounds; i++ {
		value = value*6364136223846793005 + 1
	}
	sum = value
}

var compute = spin

//go:noinline
func handle(parts int) { compute(parts * 2000000) }

//go:noinline
func between_requests() { spin(400000) }

// Ids are spelt as Grafana's SDK does for one endpoint, and as Datadog's does for the other.
func labelsOf(endpoint string) pprof.LabelSet {
	trace := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	span := rand.Uint64()
	fmt.Printf("%s %016x %s\n", trace, span, endpoint)
	labels := []string{"http.route", endpoint, "trace_id", trace, "span_id", fmt.Sprintf("%016x", span)}
	if endpoint == "/cart" {
		labels = []string{"trace endpoint", endpoint, "trace id", trace, "span id", fmt.Sprint(span)}
	}
	labels = append(labels, "tenant", "acme", "user", "ada")
	more, _ := strconv.Atoi(os.Getenv("MORE_LABELS"))
	for i := 0; i < more; i++ {
		labels = append(labels, fmt.Sprint("more", i), "x")
	}
	return pprof.Labels(labels...)
}

func serve(endpoint string, handler func()) {
	if len(os.Args) > 1 && os.Args[1] == "plain" {
		handler()
		return
	}
	pprof.Do(context.Background(), labelsOf(endpoint), func(context.Context) { handler() })
}

//go:noinline
func read_forever() {
	ends := make([]int, 2)
	syscall.Pipe(ends)
	for {
		syscall.Read(ends[0], make([]byte, 1))
	}
}

func main() {
	started := make(chan bool)
	for i := 0; i < 3; i++ {
		go serve("/parked", func() { started <- true; select {} })
		<-started
	}
	go serve("/blocked", func() { started <- true; read_forever() })
	<-started
	fmt.Println("ready")
	for {
		serve("/checkout", func() { handle(3) })
		between_requests()
		serve("/cart", func() { handle(1) })
		between_requests()
	}
}
