package kube

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

type wakeCounter struct{ wakes atomic.Int32 }

func (*wakeCounter) PodChanged(string)    {}
func (*wakeCounter) PodRelabelled(string) {}
func (c *wakeCounter) NodeChanged()       { c.wakes.Add(1) }

// failingRead is a confirming read, and how the API server refuses it.
type failingRead struct {
	status     int
	retryAfter string
	fresh      []types.NamespacedName
	firstPause time.Duration
}

func TestFailingReadsBackOffToOneAMinute(t *testing.T) {
	onePod := []types.NamespacedName{{Namespace: "default", Name: "web"}}
	allPods := []types.NamespacedName{{}}
	for name, c := range map[string]failingRead{
		"a list gets 429":     {http.StatusTooManyRequests, "1", allPods, time.Second},
		"a get gets 429":      {http.StatusTooManyRequests, "8", onePod, 8 * time.Second},
		"a list gets 500":     {http.StatusInternalServerError, "", allPods, time.Second},
		"it is told 24 hours": {http.StatusTooManyRequests, "86400", allPods, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, c.assertBacksOff)
		})
	}
}

func (c failingRead) assertBacksOff(t *testing.T) {
	var requests []time.Time
	isFailing := true
	listener := &wakeCounter{}
	watch := NewWatch(clientOf(t, func(request *http.Request) *http.Response {
		requests = append(requests, time.Now())
		if isFailing {
			return &http.Response{StatusCode: c.status, Header: http.Header{"Retry-After": {c.retryAfter}}, Body: http.NoBody}
		}
		return answerWith(asProtobuf(t, listOf(0)))(request)
	}), listener)
	_ = watch.pods.Replace(nil, "1")
	readFor := func(period time.Duration) {
		for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			if _, err := watch.Pods(t.Context(), c.fresh); err == nil {
				t.Fatal("a read that was not made has confirmed the pods")
			}
		}
	}

	readFor(3 * time.Minute)
	if pause := requests[1].Sub(requests[0]); pause < c.firstPause || pause > c.firstPause*3/2 {
		t.Errorf("the first pause is %s", pause)
	}
	early := len(requests)
	readFor(10 * time.Minute)
	if later := len(requests) - early; early > 9 || later < 8 || later > 10 {
		t.Errorf("it asked %d times in 3 minutes, and %d times in the next 10", early, later)
	}
	if _, err := watch.Pods(t.Context(), nil); err != nil {
		t.Errorf("with nothing to confirm, the watch's pods come with %v", err)
	}

	isFailing = false
	time.Sleep(2 * time.Minute)
	if wakes := int(listener.wakes.Load()); wakes != len(requests) {
		t.Errorf("%d failures prompted %d further tries", len(requests), wakes)
	}
	if _, err := watch.Pods(t.Context(), []types.NamespacedName{{}}); err != nil || watch.reads.Failures() > 0 {
		t.Errorf("once the server is back, a read gives %v and leaves %v", err, watch.reads)
	}
}
