// Other projects' clients of the protocols that Brazier speaks, for the tests to drive.
//
//	clients connect URL proto|json METHOD   a request on standard input; prints the answer
//	clients sdk URL                         works under pyroscope-go; prints what it sent
//	clients heaps                           prints three of Go's cumulative heap profiles
//	clients otlp-send ADDRESS               a request on standard input; prints the status
//	clients otlp-receive ADDRESS            prints each request that comes
//
// All of it is JSON. TOKEN in the environment is sent along.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func input() []byte { return must(io.ReadAll(os.Stdin)) }

func output(value any) { check(json.NewEncoder(os.Stdout).Encode(value)) }

func main() {
	switch arguments := os.Args[2:]; os.Args[1] {
	case "connect":
		callConnect(arguments[0], arguments[1], arguments[2])
	case "sdk":
		runSDK(arguments[0])
	case "heaps":
		printHeaps()
	case "otlp-send":
		sendOTLP(arguments[0])
	case "otlp-receive":
		receiveOTLP(arguments[0])
	default:
		log.Fatal("no such client")
	}
}
