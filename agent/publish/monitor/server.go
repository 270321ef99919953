package monitor

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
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

// Serve answers probes and scrapes until ctx ends. The series that name pods go only to a scraper that has the
// bearer token in tokenFile, which is read each time so that it can be rotated.
func (m *Monitor) Serve(ctx context.Context, listener net.Listener, tokenFile string) error {
	pods := prometheus.NewRegistry()
	pods.MustRegister(collector(m.collectPods))
	options := promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, DisableCompression: true}
	public := promhttp.HandlerFor(m.registry, options)
	whole := promhttp.HandlerFor(prometheus.Gatherers{m.registry, pods}, options)

	routes := http.NewServeMux()
	routes.Handle("GET /healthz", probe(m.live))
	routes.Handle("GET /readyz", probe(m.ready))
	routes.HandleFunc("GET /metrics", func(response http.ResponseWriter, request *http.Request) {
		switch authorization := request.Header.Get("Authorization"); {
		case authorization == "":
			public.ServeHTTP(response, request)
		case isToken(authorization, tokenFile):
			whole.ServeHTTP(response, request)
		default:
			// A wrong token must show as a failed scrape, and not as a node with no faulty pods.
			http.Error(response, "the bearer token is not the one in --metrics-token-file", http.StatusUnauthorized)
		}
	})
	server := &http.Server{Handler: routes, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving probes and metrics: %w", err)
	}
	return nil
}

func isToken(authorization, tokenFile string) bool {
	content, err := os.ReadFile(tokenFile)
	token := strings.TrimSpace(string(content))
	return err == nil && token != "" && subtle.ConstantTimeCompare([]byte(authorization), []byte("Bearer "+token)) == 1
}

func probe(check func() error) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(response, "ok")
	}
}
