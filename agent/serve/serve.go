// Package serve answers the plugin from what the running agent knows.
//
// It changes nothing, and listens only on the pod's loopback. So the one way to it is a port-forward, for which the
// API server checks the user's rights.
package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
)

// Port is where the chart has the agent listen, and where the plugin looks for it.
const Port = 19464

// The paths.
const (
	// ReportPath gives a report.Report with the history, and the usage of each pod. Each PodParameter narrows it to a pod's UID.
	ReportPath   = "/v1/report"
	PodParameter = "uid"
	// SnapshotPath gives a snapshot, as a .tar.gz.
	SnapshotPath = "/v1/snapshot"
)

const (
	requestTimeout = 30 * time.Second
	maxHeaderBytes = 64 << 10
	// mostAtOnce bounds the memory that answers take. Further requests wait.
	mostAtOnce = 2
)

// Agent is the running agent.
type Agent interface {
	// Report returns the settled report on the pods that keep accepts, or why there is none that is current.
	Report(ctx context.Context, keep func(*report.Pod) bool) (*report.Report, error)
	Snapshot(ctx context.Context, out io.Writer) error
}

// Listen refuses an address that another pod could reach, as the answers name every pod of the node.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("%q is not a port on loopback, such as 127.0.0.1:%d", address, Port)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// Serve answers until ctx ends.
func Serve(ctx context.Context, listener net.Listener, agent Agent) error {
	turns := semaphore.NewWeighted(mostAtOnce)
	routes := http.NewServeMux()
	routes.Handle("GET "+ReportPath, answer(turns, "application/json", func(request *http.Request, out io.Writer) error {
		result, err := agent.Report(request.Context(), podsOf(request))
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(result)
	}))
	routes.Handle("GET "+SnapshotPath, answer(turns, "application/gzip", func(request *http.Request, out io.Writer) error {
		return agent.Snapshot(request.Context(), out)
	}))
	server := &http.Server{Handler: routes, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, MaxHeaderBytes: maxHeaderBytes}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving diagnosis: %w", err)
	}
	return nil
}

func podsOf(request *http.Request) func(*report.Pod) bool {
	uids := request.URL.Query()[PodParameter]
	return func(pod *report.Pod) bool {
		return len(uids) == 0 || slices.ContainsFunc(uids, func(uid string) bool { return types.UID(uid) == pod.UID })
	}
}

// answer makes the whole body before it sends any, so that a slow reader cannot hold up the agent's checks.
func answer(turns *semaphore.Weighted, contentType string, write func(*http.Request, io.Writer) error) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		if err := turns.Acquire(request.Context(), 1); err != nil {
			return
		}
		defer turns.Release(1)
		var body bytes.Buffer
		if err := write(request, &body); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
			return
		}
		response.Header().Set("Content-Type", contentType)
		_, _ = body.WriteTo(response)
	}
}
