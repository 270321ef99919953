package serve

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/kube-actuary/actuary/agent/report"
)

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "localhost:0", "127.0.0.1"} {
		if listener, err := Listen(t.Context(), address); err == nil {
			t.Errorf("it listens on %s", address)
			_ = listener.Close()
		}
	}
}

type twoPods struct{}

func (twoPods) Report(_ context.Context, keep func(*report.Pod) bool) (*report.Report, error) {
	return (&report.Report{Pods: []report.Pod{{UID: "a"}, {UID: "b"}}}).Filter(keep), nil
}

func (twoPods) Snapshot(_ context.Context, out io.Writer) error {
	_, _ = io.WriteString(out, "half")
	return errors.New("failed")
}

func TestRequests(t *testing.T) {
	listener, err := Listen(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = Serve(t.Context(), listener, twoPods{}) }()
	for _, c := range []struct {
		method, path string
		status, pods int
	}{
		{http.MethodGet, ReportPath, http.StatusOK, 2},
		{http.MethodGet, ReportPath + "?uid=b&uid=c", http.StatusOK, 1},
		{http.MethodPost, ReportPath, http.StatusMethodNotAllowed, 0},
		{http.MethodGet, SnapshotPath, http.StatusServiceUnavailable, 0},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), c.method, "http://"+listener.Addr().String()+c.path, nil)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		var result report.Report
		_ = json.NewDecoder(response.Body).Decode(&result)
		_ = response.Body.Close()
		if response.StatusCode != c.status || len(result.Pods) != c.pods {
			t.Errorf("%s %s: status %d with %d pods, want %d with %d", c.method, c.path, response.StatusCode, len(result.Pods), c.status, c.pods)
		}
	}
}
