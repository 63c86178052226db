package main

import (
	"bufio"
	"encoding/json"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// One line of standard input. The program ends with that input.
type command struct {
	Do      string // start, stop or count
	ID      int
	Pause   float64 // Mean seconds between requests.
	Kind    string
	Address string
	Host    string
	TLS     bool
}

// One line of standard output. A client reports an answer only if it differs from its last, or is an error.
type report struct {
	ID     int              `json:"id"`
	Sent   float64          `json:"sent,omitempty"`
	Answer string           `json:"answer,omitempty"`
	Counts map[string]int64 `json:"counts"`
}

type client struct {
	command
	stopped atomic.Bool
}

const mostRequests = 10_000_000

var (
	outputLock sync.Mutex
	output     = json.NewEncoder(os.Stdout)
	counts     = map[string]int64{}
)

func runClients() {
	clients := map[int]*client{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var order command
		if err := json.Unmarshal(lines.Bytes(), &order); err != nil {
			log.Fatal(err)
		}
		switch order.Do {
		case "start":
			clients[order.ID] = &client{command: order}
			go clients[order.ID].run()
		case "stop":
			clients[order.ID].stopped.Store(true)
			delete(clients, order.ID)
		case "count":
			emit(report{Counts: counts})
		}
	}
}

func emit(line report) {
	outputLock.Lock()
	defer outputLock.Unlock()
	output.Encode(line)
}

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

func (c *client) say(sent float64, answer string) {
	emit(report{ID: c.ID, Sent: sent, Answer: answer})
}

func (c *client) run() {
	ask, end := c.protocol()
	defer end()
	last := ""
	for range mostRequests {
		if c.stopped.Load() {
			return
		}
		sent := now()
		answer, err := ask()
		if err != nil {
			answer = "error: " + err.Error()
		}
		if err != nil || answer != last {
			c.say(sent, answer)
		}
		last = answer
		outputLock.Lock()
		counts[c.Kind]++
		outputLock.Unlock()
		time.Sleep(time.Duration(c.Pause * (0.5 + rand.Float64()) * float64(time.Second)))
	}
}
