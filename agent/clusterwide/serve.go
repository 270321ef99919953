package clusterwide

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Serve answers probes and scrapes until ctx ends. ready says why the program is not ready, or returns nil.
// With no address it returns at once.
func Serve(ctx context.Context, address string, metrics prometheus.Gatherer, ready func() error) error {
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	routes.HandleFunc("GET /healthz", func(response http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(response, "ok") })
	routes.HandleFunc("GET /readyz", func(response http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(response, "ok")
	})
	server := &http.Server{Handler: routes, ReadTimeout: RequestTimeout, WriteTimeout: RequestTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving probes and metrics: %w", err)
	}
	return nil
}
