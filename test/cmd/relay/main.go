// Command relay passes connections on, and delays all that goes either way. It makes a test node's API server or runtime slow.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"time"
)

func main() {
	network := flag.String("network", "tcp", "tcp or unix")
	from := flag.String("from", "", "the address to listen on")
	to := flag.String("to", "", "the address to pass connections on to")
	delay := flag.Duration("delay", time.Second, "how long each direction takes")
	flag.Parse()
	ctx := context.Background()
	listener, err := new(net.ListenConfig).Listen(ctx, *network, *from)
	if err != nil {
		log.Fatal(err)
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		server, err := new(net.Dialer).DialContext(ctx, *network, *to)
		if err != nil {
			log.Print(errors.Join(err, client.Close()))
			continue
		}
		go copyLate(server, client, *delay)
		go copyLate(client, server, *delay)
	}
}

// copyLate adds latency, and does not lower the throughput.
func copyLate(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for next := range chunks {
		time.Sleep(time.Until(next.due))
		// After a failure the rest is only drained.
		_, _ = to.Write(next.data)
	}
}
