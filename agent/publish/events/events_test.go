package events_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/publish/events"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// server refuses a second Event of one name, as the API server does. It lets minutes pass in synctest's time.
type server struct {
	mu     sync.Mutex
	events []*corev1.Event
	isDown bool
}

func (s *server) CreateEvent(_ context.Context, event *corev1.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.isDown:
		return errors.New("down")
	case slices.ContainsFunc(s.events, func(other *corev1.Event) bool { return other.Name == event.Name }):
		return apierrors.NewAlreadyExists(corev1.Resource("events"), event.Name)
	}
	s.events = append(s.events, event.DeepCopy())
	return nil
}

// runAgent records some changes, and stops the agent ten seconds later.
func (s *server) runAgent(t *testing.T, all ...track.Changes) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	recorder := events.NewRecorder(s, "node", slog.New(slog.DiscardHandler))
	for _, changes := range all {
		recorder.RecordChanges(changes, time.Now())
	}
	recorder.Run(ctx)
}

func (s *server) assertReasons(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, event := range s.events {
		got = append(got, event.Reason)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the Events are %q, want %q", got, want)
	}
}

func mismatch(severity actuals.Severity) []*report.Finding {
	return []*report.Finding{{
		Reason: actuals.KernelMismatch, Severity: severity, Namespace: "shop", Pod: "web", UID: "a", Container: "app",
		Field: report.MemoryLimit, Since: time.Now().Add(-90 * time.Second),
		Expected: "128Mi", Actual: "24Mi", Message: "memory.limit is allocated as 128Mi, but the container's cgroup has 24Mi",
		Cause: "ChangedFromOutside", Explanation: "It was right.", Advice: "Look.",
	}}
}

func TestAWarningIsSentOnceWhateverAnEarlierAgentDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		atStart := track.Changes{Started: mismatch(actuals.Critical), IsFirst: true}
		s.runAgent(t, track.Changes{Started: mismatch(actuals.Info)})
		s.isDown = true
		s.runAgent(t, atStart)
		s.assertReasons(t)

		s.isDown = false
		s.runAgent(t, atStart)
		s.runAgent(t, atStart)
		s.assertReasons(t, "KernelMismatch")
	})
}

func TestEachEpisodeHasItsOwnEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		finding := mismatch(actuals.Critical)
		s.runAgent(t, track.Changes{Started: finding}, track.Changes{Ended: finding}, track.Changes{Started: finding})
		s.assertReasons(t, "KernelMismatch", "KernelMismatchEnded", "KernelMismatch")
		for i, want := range []string{
			"app: memory.limit is allocated as 128Mi, but the container's cgroup has 24Mi. Cause (ChangedFromOutside): It was right. Next: Look.",
			"app memory.limit KernelMismatch has ended after 1m30s; it was 24Mi in place of 128Mi",
		} {
			if got := s.events[i].Message; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestAFloodIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		s.runAgent(t, slices.Repeat([]track.Changes{{Ended: mismatch(actuals.Critical)}}, 1000)...)
		if sent := len(s.events); sent < 14 || sent > 15 {
			t.Errorf("it sent %d Events in ten seconds", sent)
		}
	})
}

func TestAWarningWaitsForNoOtherPodsEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		of := func(name string) *report.Finding {
			finding := mismatch(actuals.Critical)[0]
			finding.Pod = name
			finding.UID = types.UID(name)
			return finding
		}
		var flood track.Changes
		for i := range 300 {
			noisy := of("noisy")
			noisy.Container = strconv.Itoa(i)
			flood.Started = append(flood.Started, noisy)
			flood.Ended = append(flood.Ended, of(strconv.Itoa(i)))
		}
		s := &server{}
		s.runAgent(t, flood, track.Changes{Started: []*report.Finding{of("quiet")}})
		if !slices.ContainsFunc(s.events[:2], func(event *corev1.Event) bool { return event.InvolvedObject.Name == "quiet" }) {
			t.Errorf("the first two Events are %v", s.events[:2])
		}
	})
}

func TestACrashLoopMakesFewEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		killed := func(cause string) track.Changes {
			return track.Changes{Started: []*report.Finding{{
				Reason: actuals.OutOfMemory, Severity: actuals.Info, Namespace: "shop", Pod: "web", UID: "a", Container: "app", Since: time.Now(), Cause: cause,
			}}}
		}
		s := &server{}
		s.runAgent(t, killed("ContainerLimit"), killed("ContainerLimit"), killed("SharedMemory"), killed("ContainerLimit"))
		s.runAgent(t, killed("ContainerLimit"))
		s.assertReasons(t, "OutOfMemory", "OutOfMemory")
		if finding, isAttached := report.FindingOf(s.events[1]); !isAttached || finding.Cause != "SharedMemory" || s.events[1].Type != corev1.EventTypeWarning {
			t.Errorf("the Event is %+v", s.events[1])
		}
		time.Sleep(20 * time.Minute)
		s.runAgent(t, killed("ContainerLimit"))
		s.assertReasons(t, "OutOfMemory", "OutOfMemory", "OutOfMemory")
	})
}
