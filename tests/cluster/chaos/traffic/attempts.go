package main

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync/atomic"

	"google.golang.org/grpc/stats"
)

var errRepeated = errors.New("the request had to be sent again")

// How often one request's headers went out. Neither library has a switch for its own retries.
type attempts struct{ atomic.Int32 }

func (a *attempts) ofHTTP() context.Context {
	trace := &httptrace.ClientTrace{WroteHeaders: func() { a.Add(1) }}
	return httptrace.WithClientTrace(context.Background(), trace)
}

// For a channel that has an attemptCounter.
func (a *attempts) ofGRPC() context.Context {
	return context.WithValue(context.Background(), attemptCounter{}, a)
}

type attemptCounter struct{}

func (attemptCounter) HandleRPC(call context.Context, event stats.RPCStats) {
	if _, isHeader := event.(*stats.OutHeader); isHeader {
		call.Value(attemptCounter{}).(*attempts).Add(1)
	}
}

func (attemptCounter) TagRPC(call context.Context, _ *stats.RPCTagInfo) context.Context { return call }

func (attemptCounter) TagConn(conn context.Context, _ *stats.ConnTagInfo) context.Context {
	return conn
}

func (attemptCounter) HandleConn(context.Context, stats.ConnStats) {}
