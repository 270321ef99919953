package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/process"
)

func TestDriftIsPublishedAndCleared(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	w.patchNode(`{"metadata": {"annotations": {"theirs": "kept"}}}`)
	w.startAgent()
	if got := w.awaitState(actuals.OK); got.Totals.Corrected != (actuals.Amounts{CPU: 110, Memory: 96 * mi}) || len(got.Unreadable) > 0 {
		t.Errorf("published %s", asJSON(got))
	}

	w.must(w.node.SetMemory(web, 32*mi))
	published := w.awaitState(actuals.Drift)
	if pod, _ := published.Pod(web.UID); len(pod.Containers) != 1 || pod.Containers[0].Actual.Limits.Memory.String() != "32Mi" {
		t.Errorf("published %s", asJSON(published))
	}

	w.must(w.node.Remove(t.Context(), web))
	w.awaitState(actuals.OK)
	if annotations := w.object().Annotations; annotations["theirs"] != "kept" || strings.Contains(asJSON(annotations), secret) {
		t.Errorf("the Node has %v", annotations)
	}
}

func TestAQuietNodeCostsTwoWatchesAndOneWrite(t *testing.T) {
	w := newWorld(t)
	w.run("web", usual)
	w.startAgent()
	w.awaitState(actuals.OK)
	w.awaitPasses(5)

	name := w.node.Name
	want := []string{"GET /api/v1/nodes metadata.name=" + name, "GET /api/v1/pods spec.nodeName=" + name, "PATCH /api/v1/nodes/" + name + " "}
	if got := slices.Sorted(slices.Values(w.proxy.seen(""))); !slices.Equal(got, want) {
		t.Errorf("requests %q, want %q", got, want)
	}
	// Nothing that changes a container is called, and a container is asked about only until the pods are known.
	calls := w.node.Runtime.Calls()
	if got := slices.Sorted(maps.Keys(calls)); !slices.Equal(got, []string{"ContainerStatus", "ListContainers", fakenode.ListAll, "ListPodSandbox", "Version"}) {
		t.Errorf("CRI calls %v", calls)
	}
	if w.awaitPasses(3); w.node.Runtime.Calls()["ContainerStatus"] != calls["ContainerStatus"] {
		t.Errorf("CRI calls went from %v to %v", calls, w.node.Runtime.Calls())
	}
}

func TestWatchesAreNotCompressed(t *testing.T) {
	w := newWorld(t)
	w.proxy.set(func(request *http.Request) int {
		if request.URL.Query().Has("watch") && strings.Contains(request.Header.Get("Accept-Encoding"), "gzip") {
			t.Errorf("%s accepts gzip", request.URL)
		}
		return 0
	})
	w.run("web", usual)
	w.startAgent()
	w.awaitState(actuals.OK)
}

func TestALaggingWatchRaisesNoAlarm(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	agent := w.startAgent()
	w.awaitState(actuals.OK)

	defer w.proxy.holdPodWatch()()
	_, err := w.node.Resize(t.Context(), web, "200m/900m 64Mi/256Mi")
	w.must(err)
	w.run("unseen", usual)
	w.await("a fresh read of both pods", func(context.Context) error {
		if reads := w.proxy.seen("GET /api/v1/namespaces/"); len(reads) < 2 {
			return fmt.Errorf("reads: %v", reads)
		}
		return nil
	})
	w.awaitPasses(3)
	if log := agent.Log(); strings.Contains(log, `"severity":"warning"`) || strings.Contains(log, `"severity":"critical"`) {
		t.Error("the agent raised an alarm")
	}
	if reads := w.proxy.seen("GET /api/v1/namespaces/"); len(reads) != 2 {
		t.Errorf("reads: %v", reads)
	}
}

func TestAnOrphanRaisesCorrected(t *testing.T) {
	w := newWorld(t)
	orphan := w.run("web", usual)
	w.must(w.node.ForceDelete(t.Context(), orphan))
	w.startAgent()
	published := w.awaitState(actuals.Drift)
	if published.Pods[0].UID != orphan.UID || published.Totals.Corrected != published.Totals.Scheduler.Add(actuals.Amounts{CPU: 100, Memory: 128 * mi}) {
		t.Errorf("published %s", asJSON(published))
	}
	if writes := w.proxy.seen("PATCH"); len(writes) != 1 {
		t.Errorf("the agent started with %d writes; it must not say OK before it knows", len(writes))
	}
}

func TestARestartKeepsTheAnnotation(t *testing.T) {
	w := newWorld(t)
	w.must(w.node.SetMemory(w.run("web", usual), 32*mi))
	first := w.startAgent()
	w.awaitState(actuals.Drift)
	first.Signal(syscall.SIGKILL)
	before := w.object().ResourceVersion

	w.awaitLog(w.startAgent(), `"state":"Drift"`)
	if w.awaitPasses(2); w.object().ResourceVersion != before {
		t.Error("the second agent wrote, though nothing had changed")
	}
}

func TestRemovedKeysAreRestored(t *testing.T) {
	w := newWorld(t)
	w.startAgent()
	w.awaitState(actuals.OK)
	w.patchNode(`{"metadata": {"annotations": null}}`)
	w.awaitState(actuals.OK)
}

func TestANodeThatIsNearlyFullStillGetsItsTotals(t *testing.T) {
	w := newWorld(t)
	for i := range 8 {
		w.must(w.node.SetMemory(w.run(fmt.Sprint("web-", i), usual), 32*mi))
	}
	theirs := strings.Repeat("x", 254<<10)
	w.patchNode(fmt.Sprintf(`{"metadata": {"annotations": {"theirs": %q}}}`, theirs))
	w.startAgent()
	w.await("all eight", func(context.Context) error {
		if published := w.awaitState(actuals.Drift); published.Omitted != 8 || published.Totals.Corrected.CPU != 810 {
			return errors.New(asJSON(published))
		}
		return nil
	})
	if w.object().Annotations["theirs"] != theirs {
		t.Error("another writer's annotation was changed")
	}
}

func TestTwoAgentsOnOneNodeDoNotFight(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	agents := []*process.Daemon{w.startAgent(), w.startAgent("--no-cri")}
	w.awaitState(actuals.OK)
	w.must(w.node.SetMemory(web, 32*mi))
	for _, agent := range agents {
		w.awaitLog(agent, `"state":"Drift"`)
	}
	w.awaitState(actuals.Drift)
	// They disagree on what is unreadable. Each may write its first report, and the alarm.
	if w.awaitPasses(15); len(w.proxy.seen("PATCH")) > 4 {
		t.Errorf("writes: %q", w.proxy.seen("PATCH"))
	}
}

func TestAValueThatFlapsMakesNoStormOfWrites(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	agent := w.startAgent()
	for _, state := range []actuals.State{actuals.OK, actuals.Drift, actuals.OK, actuals.Drift, actuals.OK, actuals.Drift} {
		w.must(w.node.SetMemory(web, map[actuals.State]int64{actuals.OK: 128 * mi, actuals.Drift: 32 * mi}[state]))
		w.awaitState(state)
	}
	w.awaitLog(agent, "the value keeps changing")
	writes := len(w.proxy.seen("PATCH"))
	for _, limit := range slices.Repeat([]int64{128 * mi, 32 * mi, 64 * mi}, 4) {
		w.must(w.node.SetMemory(web, limit))
		w.awaitPasses(2)
	}
	if more := len(w.proxy.seen("PATCH")) - writes; more > 1 {
		t.Errorf("twelve more turns made %d writes", more)
	}
	w.awaitEvents(w.node.Name, "web", "KernelMismatch", "KernelMismatchEnded", "KernelMismatch", "KernelMismatchEnded", "KernelMismatch")
}

func TestControlCharactersDoNotReachTheLog(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	web.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonDeferred, Message: "\x1b[2J \u009b2J \u202e",
	}}
	_, err := w.node.Actuate(t.Context(), web)
	w.must(err)
	w.awaitLog(w.startAgent(), `deferred the resize: \u001b[2J \u009b2J \u202e"`)
}
