package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	firstPort, portCount = 8000, 64
	// Kubernetes signals a pod and withdraws its endpoint at the same time, so it must go on serving.
	servesAfterSignal = 10 * time.Second
	// Longer than any client's pause, so that every stream gets its farewell.
	farewellPeriod = 6 * time.Second
)

var retiring atomic.Bool

type answerKey struct{}

// Each port stands for another backend, and speaks HTTP/1.1, HTTP/2, gRPC and WebSocket, with or without TLS.
// An answer is the port, then MARK, "tls" and the request's mark, where those apply.
func runBackend() {
	pem := []byte(os.Getenv("KEY_PAIR"))
	pair, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		log.Fatal(err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	streams := grpc.NewServer(grpc.UnknownServiceHandler(serveGRPC))
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	for port := firstPort; port < firstPort+portCount; port++ {
		listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
		if err != nil {
			log.Fatal(err)
		}
		server := &http.Server{Handler: handler(marked(strconv.Itoa(port), os.Getenv("MARK")), streams), Protocols: protocols}
		go server.Serve(sniff(listener, config))
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	<-stop
	time.Sleep(servesAfterSignal)
	retiring.Store(true)
	time.Sleep(farewellPeriod)
}

func handler(name string, streams *grpc.Server) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer := name
		if r.TLS != nil {
			answer = marked(answer, "tls")
		}
		answer = marked(answer, r.Header.Get(markHeader))
		switch {
		case strings.HasPrefix(r.URL.Path, "/authorize"):
			w.Header().Set(markHeader, "authorized")
		case strings.HasPrefix(r.Header.Get("content-type"), "application/grpc"):
			streams.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), answerKey{}, answer)))
		case r.Header.Get("upgrade") != "":
			websocket.Server{Handler: func(socket *websocket.Conn) { serveWebSocket(socket, answer) }}.ServeHTTP(w, r)
		default:
			io.WriteString(w, reply(answer))
		}
	}
}

func reply(answer string) string {
	if retiring.Load() {
		return farewell
	}
	return answer
}

func serveGRPC(_ any, stream grpc.ServerStream) error {
	answer := stream.Context().Value(answerKey{}).(string)
	for stream.RecvMsg(new(wrapperspb.StringValue)) == nil {
		if err := stream.SendMsg(wrapperspb.String(reply(answer))); err != nil {
			return err
		}
	}
	return nil
}

func serveWebSocket(socket *websocket.Conn, answer string) {
	var ping string
	for websocket.Message.Receive(socket, &ping) == nil && websocket.Message.Send(socket, reply(answer)) == nil {
	}
}

// A listener that starts TLS on the connections whose first byte asks for it.
type sniffer struct {
	net.Listener
	accepted chan net.Conn
}

func (s sniffer) Accept() (net.Conn, error) { return <-s.accepted, nil }

func sniff(listener net.Listener, config *tls.Config) net.Listener {
	const handshakeRecord = 0x16
	s := sniffer{listener, make(chan net.Conn)}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				log.Fatal(err)
			}
			go func() {
				whole := peeked{connection, bufio.NewReader(connection)}
				if first, err := whole.reader.Peek(1); err != nil {
					connection.Close()
				} else if first[0] == handshakeRecord {
					s.accepted <- tls.Server(whole, config)
				} else {
					s.accepted <- whole
				}
			}()
		}
	}()
	return s
}

type peeked struct {
	net.Conn
	reader *bufio.Reader
}

func (p peeked) Read(into []byte) (int, error) { return p.reader.Read(into) }
