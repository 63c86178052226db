package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A slow answer is not a wrong one, and a frozen proxy answers once it thaws.
const patience = 120 * time.Second

type asker func() (string, error)

// Opens a stream. The asker sends one message on it and returns the reply.
type opener func() (ask asker, end func(), err error)

// No client repeats a request. Where its library does, after a refused stream, that is an error.
func (c *client) protocol() (ask asker, end func()) {
	switch c.Kind {
	case "http1", "http2", "handshake":
		return c.http()
	case "websocket":
		return eachOnItsOwn(c.openWebSocket), func() {}
	case "websocket-held":
		return held(c.openWebSocket, func() {})
	case "grpc":
		open, end := c.grpc()
		return eachOnItsOwn(open), end
	case "grpc-held":
		return held(c.grpc())
	}
	log.Fatalf("no client is called %q", c.Kind)
	return nil, nil
}

func (c *client) dial() (net.Conn, error) { return net.DialTimeout("tcp", c.Address, patience) }

// For a client that should need one connection for ever.
func (c *client) dialOnce() func() (net.Conn, error) {
	var dialed atomic.Bool
	return func() (net.Conn, error) {
		if dialed.Swap(true) {
			c.say(now(), "reconnected")
		}
		return c.dial()
	}
}

// The suite compares the certificate's name itself.
func (c *client) tlsConfig() *tls.Config {
	return &tls.Config{ServerName: c.Host, InsecureSkipVerify: true}
}

func (c *client) url(scheme string) string {
	if c.TLS {
		scheme += "s"
	}
	return scheme + "://" + c.Host + path
}

// A handshake client makes a new connection each time, and its answer is the certificate's name.
func (c *client) http() (asker, func()) {
	handshake, dial := c.Kind == "handshake", c.dialOnce()
	if handshake {
		dial = c.dial
	}
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return dial() },
		TLSClientConfig:   c.tlsConfig(),
		DisableKeepAlives: handshake,
		Protocols:         new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(c.Kind != "http2")
	transport.Protocols.SetHTTP2(c.Kind == "http2" && c.TLS)
	transport.Protocols.SetUnencryptedHTTP2(c.Kind == "http2" && !c.TLS)
	sender := &http.Client{Transport: transport, Timeout: patience}
	return func() (string, error) {
		sent := new(attempts)
		// A POST, since both Go and Envoy would repeat a failed GET.
		request, _ := http.NewRequestWithContext(sent.ofHTTP(), http.MethodPost, c.url("http"), nil)
		response, err := sender.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		switch {
		case err != nil:
			return "", err
		case sent.Load() > 1:
			return "", errRepeated
		case response.StatusCode == http.StatusNotFound:
			return "404", nil
		case response.StatusCode != http.StatusOK:
			return "", fmt.Errorf("%d %s", response.StatusCode, body)
		case handshake:
			return response.TLS.PeerCertificates[0].Subject.CommonName, nil
		}
		return string(body), nil
	}, transport.CloseIdleConnections
}

func (c *client) openWebSocket() (asker, func(), error) {
	connection, err := c.dial()
	if err != nil {
		return nil, nil, err
	}
	if c.TLS {
		connection = tls.Client(connection, c.tlsConfig())
	}
	connection.SetDeadline(time.Now().Add(patience))
	config, _ := websocket.NewConfig(c.url("ws"), c.url("http"))
	socket, err := websocket.NewClient(config, connection)
	if err != nil {
		connection.Close()
		return nil, nil, err
	}
	return func() (answer string, err error) {
		socket.SetDeadline(time.Now().Add(patience))
		if err = websocket.Message.Send(socket, "ping"); err == nil {
			err = websocket.Message.Receive(socket, &answer)
		}
		return
	}, func() { socket.Close() }, nil
}

func (c *client) grpc() (opener, func()) {
	security, dial := insecure.NewCredentials(), c.dialOnce()
	if c.TLS {
		security = credentials.NewTLS(c.tlsConfig())
	}
	channel, err := grpc.NewClient("passthrough:///"+c.Host,
		grpc.WithTransportCredentials(security),
		grpc.WithStatsHandler(attemptCounter{}),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: patience}),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return dial() }))
	if err != nil {
		log.Fatal(err)
	}
	return func() (asker, func(), error) {
		sent := new(attempts)
		life, cancel := context.WithCancel(sent.ofGRPC())
		stream, err := channel.NewStream(life, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
		if err != nil {
			cancel()
			return nil, nil, err
		}
		ask := func() (string, error) {
			defer time.AfterFunc(patience, cancel).Stop()
			stream.SendMsg(wrapperspb.String("ping")) // The reason for a failure comes from RecvMsg.
			answer := new(wrapperspb.StringValue)
			err := stream.RecvMsg(answer)
			if sent.Load() > 1 {
				return "", errRepeated
			}
			if status.Code(err) == codes.Unimplemented { // How gRPC spells it.
				return "404", nil
			}
			return answer.Value, err
		}
		end := func() {
			defer cancel()
			defer time.AfterFunc(patience, cancel).Stop()
			stream.CloseSend()
			stream.RecvMsg(new(wrapperspb.StringValue))
		}
		return ask, end, nil
	}, func() { channel.Close() }
}

func eachOnItsOwn(open opener) asker {
	return func() (string, error) {
		ask, end, err := open()
		if err != nil {
			return "", err
		}
		defer end()
		return ask()
	}
}

// Keeps one stream for as long as it lasts. Its answers never change, so it reports only its end.
func held(open opener, endAll func()) (asker, func()) {
	var ask asker
	end := func() {}
	next := func() (answer string, err error) {
		isNew := ask == nil
		if isNew {
			var ending func()
			if ask, ending, err = open(); err != nil {
				return "", err
			}
			end = ending
		}
		if answer, err = ask(); err != nil || answer == farewell {
			end()
			ask, end = nil, func() {}
		}
		if err != nil && !isNew {
			err = fmt.Errorf("the stream ended: %w", err)
		}
		return answer, err
	}
	return next, func() { end(); endAll() }
}
