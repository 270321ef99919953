// Package probes answers kubelet's probes and Prometheus' scrapes, for the agent, the watchdog and the controller.
package probes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	requestTimeout = 30 * time.Second
	// idleTimeout keeps a scraper's connection from one scrape to the next.
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 16 << 10
	maxScrapes     = 4
)

// Check says why a probe fails, or returns nil. A nil Check always passes.
type Check func() error

// ServeHTTP answers a probe.
func (c Check) ServeHTTP(response http.ResponseWriter, _ *http.Request) {
	if c != nil {
		if err := c(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	_, _ = fmt.Fprintln(response, "ok")
}

// Metrics returns the handler of scrapes.
func Metrics(gatherer prometheus.Gatherer) http.Handler {
	return promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, DisableCompression: true})
}

// Server has what is behind /healthz, /readyz and /metrics.
type Server struct {
	Live, Ready Check
	Metrics     http.Handler
}

// Serve answers at an address until ctx ends. With no address it returns at once.
func (s Server) Serve(ctx context.Context, address string) error {
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /healthz", s.Live)
	routes.Handle("GET /readyz", s.Ready)
	routes.Handle("GET /metrics", s.Metrics)
	server := &http.Server{Handler: routes, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving probes and metrics: %w", err)
	}
	return nil
}
