package integration

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// proxy stands between a program and the real API server, to record its requests and to inject faults.
type proxy struct {
	server *httptest.Server

	mu       sync.Mutex
	requests []string
	fault    fault
	// lag, while it is open, keeps back what the pod watch delivers.
	lag chan struct{}
	// clockAhead is how many nanoseconds to add to the date of each answer.
	clockAhead atomic.Int64
}

// fault returns the HTTP status to answer a request with, or 0 to pass it on.
type fault func(request *http.Request) int

// These statuses stand for cutting the connection, and for keeping it open in silence.
const (
	hangUp   = -1
	noAnswer = -2
)

func newProxy(t testing.TB) *proxy {
	t.Helper()
	target, _ := url.Parse(plane.Admin.Host)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(plane.Admin))
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = transport
	forward.FlushInterval = -1
	forward.ErrorLog = log.New(io.Discard, "", 0)
	forward.ModifyResponse = func(response *http.Response) error {
		response.Header.Set("Date", time.Now().Add(time.Duration(p.clockAhead.Load())).UTC().Format(http.TimeFormat))
		if isPodWatch(response.Request) {
			response.Body = laggingBody{response.Body, p}
		}
		return nil
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		switch status := p.record(request); status {
		case 0:
			forward.ServeHTTP(response, request)
		case hangUp:
			panic(http.ErrAbortHandler)
		case noAnswer:
			_, _ = io.Copy(io.Discard, request.Body)
			<-request.Context().Done()
		default:
			response.Header().Set("Content-Type", "application/json")
			if status == http.StatusTooManyRequests {
				response.Header().Set("Retry-After", "1")
			}
			response.WriteHeader(status)
			_, _ = fmt.Fprintf(response, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "message": "injected"}`, status)
		}
	}))
	p.server.Config.ErrorLog = forward.ErrorLog
	p.server.StartTLS()
	t.Cleanup(func() {
		p.server.CloseClientConnections()
		p.server.Close()
	})
	return p
}

func isPodWatch(request *http.Request) bool {
	return strings.HasSuffix(request.URL.Path, "/pods") && request.URL.Query().Has("watch")
}

func (p *proxy) config() *rest.Config {
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return &rest.Config{Host: p.server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
}

func (p *proxy) record(request *http.Request) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, fmt.Sprint(request.Method, " ", request.URL.Path, " ", request.URL.Query().Get("fieldSelector")))
	if p.fault == nil {
		return 0
	}
	return p.fault(request)
}

// seen returns the requests, as "METHOD PATH FIELD-SELECTOR", that start with a prefix.
func (p *proxy) seen(prefix string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var matching []string
	for _, request := range p.requests {
		if strings.HasPrefix(request, prefix) {
			matching = append(matching, request)
		}
	}
	return matching
}

// set sets the fault for new requests. It may be nil.
func (p *proxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
}

// inject sets the fault, and cuts the watches so that it applies to them.
func (p *proxy) inject(f fault) {
	p.set(f)
	if f != nil {
		p.server.CloseClientConnections()
	}
}

// holdPodWatch makes the pod watch lag until release is called.
func (p *proxy) holdPodWatch() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := make(chan struct{})
	p.lag = held
	return func() { close(held) }
}

type laggingBody struct {
	io.ReadCloser
	proxy *proxy
}

func (b laggingBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.proxy.mu.Lock()
	held := b.proxy.lag
	b.proxy.mu.Unlock()
	if held != nil {
		<-held
	}
	return n, err
}
