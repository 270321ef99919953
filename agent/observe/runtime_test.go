package observe

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
)

// stopWaiting makes the runtime the daemon's, which a pass waits for only briefly. It returns the count of calls to Late.
func (n *node) stopWaiting() *atomic.Int32 {
	var late atomic.Int32
	n.runtime.Late = func() { late.Add(1) }
	return &late
}

func TestAFirstPassDoesNotWaitForASlowRuntime(t *testing.T) {
	n := newNode(t, "a")
	late := n.stopWaiting()
	release := n.server.holdInspections()
	first := n.observe()
	if err := first.Errors[actuals.LayerRuntime]; !errors.Is(err, ErrRuntimePending) || layersOf(first, "a").Cgroup == nil {
		t.Fatalf("the first pass has %+v and %v", layersOf(first, "a"), err)
	}

	release()
	n.awaitIdleRuntime()
	if late.Load() != 1 {
		t.Errorf("the records prompted %d passes", late.Load())
	}
	n.expectRecord(n.observe(), "a", 1, false)
}

func TestARecordIsStaleUntilASlowRuntimeHasAnswered(t *testing.T) {
	n := newNode(t, "a", "b")
	n.forgetCalls()
	n.stopWaiting()
	release := n.server.holdInspections()
	n.setMemory("a", 2)
	waiting := n.observe()
	n.expectRecord(waiting, "a", 1, true)
	n.expectRecord(waiting, "b", 1, false)
	if kernel, _ := layersOf(waiting, "a").Cgroup.MemoryMax.Get(); kernel != 2 || len(waiting.Errors) > 0 {
		t.Errorf("meanwhile the kernel has %d, and the errors are %v", kernel, waiting.Errors)
	}

	release()
	n.awaitIdleRuntime()
	n.expectRecord(n.observe(), "a", 2, false)
}

func TestAnAnswerThatAChangeHasOvertakenIsStale(t *testing.T) {
	n := newNode(t, "a")
	n.forgetCalls()
	n.stopWaiting()
	releaseFirst := n.server.holdInspections()
	n.setMemory("a", 2)
	n.observe()
	n.await("the first inspection", func() bool { return n.server.wasAsked("inspect a") })
	n.expectCalls("after the first change", "list a", "inspect a")

	releaseSecond := n.server.holdInspections()
	for _, memory := range []int64{3, 4} {
		n.setMemory("a", memory)
		n.observe()
	}
	releaseFirst()
	n.await("the second inspection", func() bool { return n.server.wasAsked("inspect a") })
	n.expectRecord(n.observe(), "a", 2, true)

	releaseSecond()
	n.awaitIdleRuntime()
	n.expectRecord(n.observe(), "a", 4, false)
	n.expectCalls("after two more changes", "list a", "inspect a")
}

func TestAFailureKeepsTheRecords(t *testing.T) {
	for name, c := range map[string]struct {
		code       codes.Code
		afterwards []string
	}{
		"a runtime that has restarted is asked about all":    {codes.Unavailable, []string{"list all", "inspect a", "inspect b"}},
		"one that timed out is asked about what has changed": {codes.DeadlineExceeded, []string{"list all", "inspect a"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "a", "b")
			n.forgetCalls()
			n.server.failWith(status.Error(c.code, "injected"))
			n.setMemory("a", 2)
			failed := n.observe()
			if err := failed.Errors[actuals.LayerRuntime]; err == nil || !strings.Contains(err.Error(), "check that the runtime is up") {
				t.Errorf("the error is %v", err)
			}
			n.expectRecord(failed, "a", 1, true)
			n.expectRecord(failed, "b", 1, false)
			if failed.Runtime.Name != "containerd" {
				t.Errorf("the runtime is now %q", failed.Runtime.Name)
			}

			n.server.failWith(nil)
			mended := n.observe()
			n.expectRecord(mended, "a", 2, false)
			n.expectCalls("afterwards", c.afterwards...)
			if len(mended.Errors) > 0 {
				t.Errorf("the errors are %v", mended.Errors)
			}
		})
	}
}

func TestARuntimeThatDiesOnAQuietNodeIsNoticed(t *testing.T) {
	n := newNode(t, "a")
	n.observe()
	n.server.failWith(status.Error(codes.Unavailable, "injected"))
	n.letTimePass(n.observer.Follower.Poll)
	if n.observe().Errors[actuals.LayerRuntime] == nil {
		t.Error("the runtime still counts as readable")
	}
}

func TestARuntimeThatListsNoneOfTheNodesPodsIsRejected(t *testing.T) {
	n := newNode(t, "a")
	n.server.edit(func() { delete(n.server.containers, "a") })
	n.server.setMemory("foreign", 1)
	for range 2 {
		err := n.observe().Errors[actuals.LayerRuntime]
		if !errors.Is(err, observation.ErrForeignRuntime) || !strings.Contains(err.Error(), n.runtime.Socket) || !strings.Contains(err.Error(), "--cri-socket") {
			t.Fatalf("the error is %v", err)
		}
	}

	n.server.edit(func() { delete(n.server.containers, "foreign") })
	n.server.setMemory("a", 1)
	mended := n.observe()
	n.expectRecord(mended, "a", 1, false)
	if len(mended.Errors) > 0 || len(mended.Pods) != 1 {
		t.Errorf("with the right runtime there are %d pods, and the errors %v", len(mended.Pods), mended.Errors)
	}
}

func TestARuntimeIsNotRejectedForAPodThatItHasYetToList(t *testing.T) {
	n := newNode(t)
	n.observe()
	n.stopWaiting()
	defer n.server.holdInspections()()
	n.run("a")
	if err := n.observe().Errors[actuals.LayerRuntime]; errors.Is(err, observation.ErrForeignRuntime) {
		t.Error(err)
	}
}

func TestARejectedRuntimeIsNotTrustedWhileItIsReadAgain(t *testing.T) {
	n := newNode(t, "a")
	n.server.edit(func() { delete(n.server.containers, "a") })
	reading := n.observe()
	if err := n.observer.runtimeFailure(runtimeState{isIdle: false}, reading); !errors.Is(err, observation.ErrForeignRuntime) {
		t.Errorf("the error is %v", err)
	}
}

func TestCloseEndsAReadingThatHangs(t *testing.T) {
	n := newNode(t, "a")
	n.stopWaiting()
	n.server.holdInspections()
	n.observe()
	n.await("the inspection", func() bool { return n.server.wasAsked("inspect a") })
	n.runtime.Close()
	if n.runtime.done != nil || n.runtime.connection.client != nil {
		t.Error("the reading or its connection is still there")
	}
}
