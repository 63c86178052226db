// Both ends of the fault suite's traffic: `traffic backend` runs in pods, and `traffic clients` on the node.
// It judges nothing. The suite does that, from what the clients report.
package main

import (
	"log"
	"os"
)

const (
	// Also a valid gRPC method, so that one rule takes every protocol.
	path = "/shop/cart"
	// The backend repeats this request header in its answer, which tells two rules with one backend apart.
	markHeader = "x-mark"
	// What a stopping backend says last on each stream.
	farewell = "retired"
)

func main() {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "backend":
		runBackend()
	case len(os.Args) == 2 && os.Args[1] == "clients":
		runClients()
	default:
		log.Fatal("usage: traffic backend|clients")
	}
}

func marked(answer, mark string) string {
	if mark == "" {
		return answer
	}
	return answer + " " + mark
}
