package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

// blackHole answers a list and starts one watch. From then on it keeps connections open and says nothing, as a
// proxy can that has lost its server. A real one cannot be waited for in a quick test.
type blackHole struct{ swallowing atomic.Bool }

func (b *blackHole) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	query := request.URL.Query()
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: http.NoBody}
	switch {
	case b.swallowing.Load():
		<-ctx.Done()
		return nil, ctx.Err()
	case query.Has("sendInitialEvents"):
		response.StatusCode = http.StatusBadRequest
	case query.Has("watch"):
		b.swallowing.Store(true)
		body, silence := io.Pipe()
		context.AfterFunc(ctx, func() { silence.CloseWithError(ctx.Err()) })
		response.Body = body
	default:
		response.Body = io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "1"}}`))
	}
	return response, nil
}

func TestAWatchThatIsLostOnTheWayIsNotTrustedForGood(t *testing.T) {
	// The default handlers pace errors by a time from outside the bubble.
	utilruntime.ErrorHandlers = nil
	synctest.Test(t, func(t *testing.T) {
		client, err := NewClient(&rest.Config{Host: "http://api.test", Transport: &blackHole{}}, "node")
		if err != nil {
			t.Fatal(err)
		}
		pods := &store[*corev1.Pod]{trim: allowlist.Pod, groupOf: kubelet.UID, changed: func(_, _ *corev1.Pod) {}}
		go pods.run(t.Context(), client, client.podSource(), &corev1.Pod{})
		time.Sleep(time.Minute)
		if _, err := pods.list(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(11 * time.Minute)
		if _, err := pods.list(); !errors.Is(err, errNoAnswer) {
			t.Errorf("after 12 minutes of silence, the pods come with %v", err)
		}
	})
}
