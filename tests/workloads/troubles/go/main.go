// TROUBLE in the environment says what is wrong with it.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
)

type node struct {
	next *node
	word *string
}

var index *node

//go:noinline
func tokenize(words int) *node {
	var list *node
	for i := 0; i < words; i++ {
		word := strconv.Itoa(i)
		list = &node{list, &word}
	}
	return list
}

//go:noinline
func rankResults(rounds int) (score uint64) {
	for i := 0; i < rounds; i++ {
		score = score*31 + uint64(i)%7
	}
	return score
}

func main() {
	words, rounds := 10, 100_000
	switch os.Getenv("TROUBLE") {
	case "gc":
		index, words = tokenize(1_000_000), 100_000
	case "throttled", "run-queue":
		rounds = 10_000_000
	}
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, *tokenize(words).word, rankResults(rounds))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", nil))
}
