package query

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// story is a cluster with one pod, which changes at set times. It shows what a real one cannot in a quick test: minutes
// of waiting, a watch that lags, and an outage.
type story struct {
	// A wait asks no kubelet, so it calls none of the methods that are left to this.
	Cluster
	start time.Time
	// pods has the pod from each time on, and watched what the watch delivers at each time.
	pods, watched []step
	listing       cluster.Listing
	// liveness is what the watchdog says, if there is one.
	liveness actuals.Liveness
	// published and checked are nil if the user may not read Nodes, or ask the agents.
	published *actuals.Actuals
	checked   *report.Report
	// outage is from when and until when the API server does not answer.
	outage [2]time.Duration
}

type step struct {
	at  time.Duration
	pod *corev1.Pod
}

func forbidden() error { return apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("no")) }

func (*story) String() string { return "the story's pod" }
func (*story) Now() time.Time { return time.Now() }

func (s *story) EachPod(_ context.Context, visit func(*corev1.Pod) error) (cluster.Listing, error) {
	now := time.Since(s.start)
	if now >= s.outage[0] && now < s.outage[1] {
		return s.listing, errors.New("connection refused")
	}
	var pod *corev1.Pod
	for _, step := range s.pods {
		if step.at <= now {
			pod = step.pod
		}
	}
	return s.listing, visit(pod)
}

func (s *story) Status(context.Context) (*actuals.Status, error) {
	switch s.liveness {
	case "":
		return nil, nil
	case actuals.StatusExpired:
		return actuals.NewStatus(map[string]actuals.Liveness{"node": actuals.Checked}, time.Now().Add(-time.Hour)), nil
	default:
		return actuals.NewStatus(map[string]actuals.Liveness{"node": s.liveness}, time.Now()), nil
	}
}

func (s *story) WatchPods(ctx context.Context, _ cluster.Listing, changed func(cluster.PodChange) bool) {
	for len(s.watched) > 0 {
		next := s.watched[0]
		select {
		case <-ctx.Done():
			return
		case <-time.After(next.at - time.Since(s.start)):
		}
		s.watched = s.watched[1:]
		if !changed(cluster.PodChange{Pod: next.pod}) {
			break
		}
	}
}

func (s *story) Node(context.Context, string) (*corev1.Node, error) {
	if s.published == nil {
		return nil, forbidden()
	}
	text, err := json.Marshal(s.published)
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{actuals.ActualsKey: string(text)}}}, err
}

func (*story) EachNode(context.Context, cluster.NodeSelection, func(*corev1.Node) error) (string, error) {
	return "", forbidden()
}

func (*story) Asking() cluster.Asking { return cluster.Asking{} }

func (*story) FindAgents(context.Context, []string) ([]string, error) { return nil, nil }

func (s *story) Report(context.Context, string, ...types.UID) (*report.Report, error) {
	if s.checked == nil {
		return nil, cluster.ErrMayNotConsult
	}
	return s.checked, nil
}

// epoch is when the clock of synctest starts.
func epoch() time.Time { return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) }

// running returns a pod that started an hour ago, and whose generation kubelet has seen.
func running(generation int64, conditions ...corev1.PodCondition) *corev1.Pod {
	started := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(epoch().Add(-time.Hour))}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1", Generation: generation},
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app"}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, ObservedGeneration: generation, Conditions: conditions,
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: started}}},
		},
	}
}

// startedAt returns a pod that was never resized, and of whose start kubelet has only now told.
func startedAt(start time.Duration) *corev1.Pod {
	pod := running(1)
	pod.Status.ContainerStatuses[0].State.Running.StartedAt = metav1.NewTime(epoch().Add(start))
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "status", Time: new(metav1.NewTime(epoch()))}}
	return pod
}

// justResized returns a pod whose first resize kubelet has only now called done.
func justResized() *corev1.Pod {
	pod := startedAt(-time.Hour)
	pod.Generation = 2
	pod.Status.ObservedGeneration = 2
	return pod
}

func enforced(generation int64) corev1.PodCondition {
	return corev1.PodCondition{Type: actuals.EnforcedCondition, Status: corev1.ConditionTrue, ObservedGeneration: generation}
}

func notEnforced(generation int64, reason actuals.Reason) corev1.PodCondition {
	return corev1.PodCondition{Type: actuals.EnforcedCondition, Status: corev1.ConditionFalse, ObservedGeneration: generation, Reason: string(reason)}
}

func pending(generation int64, reason string) corev1.PodCondition {
	return corev1.PodCondition{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, ObservedGeneration: generation, Reason: reason}
}

func failing(generation int64) corev1.PodCondition {
	since := metav1.NewTime(epoch().Add(-time.Hour))
	return corev1.PodCondition{
		Type: corev1.PodResizeInProgress, Status: corev1.ConditionTrue, ObservedGeneration: generation, Reason: corev1.PodReasonError, LastTransitionTime: since,
	}
}

func annotated(edit func(*actuals.Actuals)) *actuals.Actuals {
	published := &actuals.Actuals{
		Version: actuals.Version, State: actuals.OK, ObservedAt: epoch(), ValidUntil: epoch().Add(time.Hour), Coverage: actuals.Coverage{Running: 1, Checked: 1},
	}
	if edit != nil {
		edit(published)
	}
	return published
}

// checkedNode returns a report on the second generation.
func checkedNode(isChecked bool, findings ...report.Finding) *report.Report {
	return &report.Report{Findings: findings, Pods: []report.Pod{{UID: "1", Generation: 2, Enforced: isChecked && len(findings) == 0}}}
}

func TestWait(t *testing.T) {
	const timeout = 2 * time.Minute
	const live = actuals.Checked
	always := func(pod *corev1.Pod) []step { return []step{{0, pod}} }
	resized := []step{{0, running(2, enforced(1))}, {7 * time.Second, running(2, enforced(2))}}
	mismatch := report.Finding{UID: "1", Reason: actuals.KernelMismatch, Severity: actuals.Critical}
	lists := func(a *actuals.Actuals) {
		a.Pods = []actuals.Pod{{UID: "1", Severity: actuals.Critical, Reasons: []actuals.Reason{actuals.KernelMismatch}}}
	}
	for name, c := range map[string]struct {
		story  story
		want   verdict.Answer
		after  time.Duration
		reason actuals.Reason
	}{
		"it returns when the condition arrives": {story{liveness: live, pods: resized, watched: resized[1:]}, verdict.Enforced, 7 * time.Second, ""},
		"it polls if it may not watch":          {story{liveness: live, pods: resized}, verdict.Enforced, 14 * time.Second, ""},
		"it outlasts an outage":                 {story{liveness: live, pods: resized, outage: [2]time.Duration{time.Second, 20 * time.Second}}, verdict.Enforced, 29 * time.Second, ""},
		"a watch that lags proves nothing": {
			story{liveness: live, pods: always(running(3, enforced(2))), watched: resized[1:]}, verdict.CannotTell, timeout, verdict.NotChecked,
		},
		"True without a generation proves nothing": {story{liveness: live, pods: always(running(2, enforced(0)))}, verdict.CannotTell, timeout, verdict.NotChecked},
		"a mismatch fails at once": {
			story{liveness: live, pods: always(running(2, notEnforced(2, actuals.KernelMismatch)))}, verdict.NotEnforced, 0, actuals.KernelMismatch,
		},
		"a mismatch of the last generation does not": {
			story{liveness: live, pods: always(running(3, notEnforced(2, actuals.KernelMismatch)))}, verdict.CannotTell, timeout, verdict.NotChecked,
		},
		"an infeasible resize fails at once, with no agent": {
			story{liveness: live, pods: always(running(2, pending(2, corev1.PodReasonInfeasible)))}, verdict.NotEnforced, 0, actuals.ResizeInfeasible,
		},
		"an earlier infeasible resize does not": {
			story{liveness: live, pods: always(running(3, pending(2, corev1.PodReasonInfeasible)))}, verdict.NotEnforced, timeout, actuals.ResizeInfeasible,
		},
		"a deferred resize gets its time": {
			story{liveness: live, pods: always(running(2, pending(2, corev1.PodReasonDeferred)))}, verdict.NotEnforced, timeout, actuals.ResizeDeferred,
		},
		"so does one that kubelet retries": {
			story{liveness: live, pods: always(running(2, failing(2)))}, verdict.NotEnforced, timeout, actuals.ResizeFailed,
		},
		"a missing replica is waited for":                    {story{liveness: live, pods: always(resized[1].pod), listing: cluster.Listing{Replicas: 2}}, verdict.NotEnforced, timeout, ""},
		"so is a controller that lags":                       {story{liveness: live, pods: always(resized[1].pod), listing: cluster.Listing{ControllerLags: true}}, verdict.NotEnforced, timeout, ""},
		"silence vouches for a pod that was never resized":   {story{liveness: live, pods: always(running(1))}, verdict.Enforced, 0, ""},
		"and for one that was resized long ago":              {story{liveness: live, pods: always(running(2))}, verdict.Enforced, 0, ""},
		"for one that was just resized, only after a minute": {story{liveness: live, pods: always(justResized())}, verdict.Enforced, 74 * time.Second, ""},
		"a new pod must have had time to be checked":         {story{liveness: live, pods: always(startedAt(0))}, verdict.Enforced, 8 * time.Second, ""},
		"also where kubelet was late to report it":           {story{liveness: live, pods: always(startedAt(-time.Minute))}, verdict.Enforced, 6 * time.Second, ""},
		"a fault that comes in that time is found": {
			story{liveness: live, pods: []step{{0, startedAt(0)}, {3 * time.Second, running(1, notEnforced(1, actuals.KernelMismatch))}}},
			verdict.NotEnforced, 3 * time.Second, actuals.KernelMismatch,
		},
		"True counts for nothing with no ready agent": {story{liveness: actuals.NotChecked, pods: always(resized[1].pod)}, verdict.CannotTell, timeout, actuals.AgentSilent},
		"nor with a dead watchdog, whatever the Node says": {
			story{liveness: actuals.StatusExpired, pods: always(resized[1].pod), published: annotated(nil)}, verdict.CannotTell, timeout, actuals.AgentSilent,
		},
		"nor with no watchdog and no Node": {story{pods: always(resized[1].pod)}, verdict.CannotTell, 44 * time.Second, verdict.AgentUnknown},
		"nor where conditions are off":     {story{liveness: actuals.CheckedWithoutConditions, pods: always(resized[1].pod)}, verdict.CannotTell, timeout, verdict.NotChecked},
		"nor where the Node says that its agent is blind": {
			story{liveness: live, pods: always(resized[1].pod), published: annotated(func(a *actuals.Actuals) { a.State = actuals.Unknown })},
			verdict.CannotTell, timeout, actuals.AgentSilent,
		},
		"silence means nothing where conditions are off": {story{liveness: actuals.CheckedWithoutConditions, pods: always(running(1))}, verdict.CannotTell, 44 * time.Second, verdict.NotReported},
		"a denial that kubelet has overcome is not the verdict": {
			story{liveness: live, pods: always(running(2, notEnforced(2, actuals.ResizeDeferred)))}, verdict.CannotTell, timeout, verdict.NotChecked,
		},
		"the Node vouches for an unresized pod":   {story{pods: always(running(1)), published: annotated(nil)}, verdict.Enforced, 0, ""},
		"the Node cannot vouch for a resized pod": {story{pods: always(running(2)), published: annotated(nil)}, verdict.CannotTell, timeout, verdict.NotChecked},
		"nor if it omits pods": {
			story{pods: always(running(1)), published: annotated(func(a *actuals.Actuals) { a.Omitted = 1 })}, verdict.CannotTell, 44 * time.Second, verdict.NotReported,
		},
		"nor if it is in Drift, and so slow to list more": {
			story{pods: always(running(1)), published: annotated(func(a *actuals.Actuals) { a.State = actuals.Drift })}, verdict.CannotTell, 44 * time.Second, verdict.NotReported,
		},
		"nor if a container was not checked": {
			story{pods: always(running(1)), published: annotated(func(a *actuals.Actuals) { a.Coverage.Running++ })}, verdict.CannotTell, 44 * time.Second, verdict.NotReported,
		},
		"nor if it is older than the pod": {
			story{pods: always(running(1)), published: annotated(func(a *actuals.Actuals) { a.ObservedAt = epoch().Add(-time.Hour) })},
			verdict.CannotTell, 44 * time.Second, verdict.NotReported,
		},
		"an expired Node overrules True": {
			story{pods: always(running(2, enforced(2))), published: annotated(func(a *actuals.Actuals) { a.ValidUntil = epoch() })}, verdict.CannotTell, timeout, actuals.AgentSilent,
		},
		"so does a later fault on the Node": {
			story{pods: always(running(2, enforced(2))), published: annotated(lists)}, verdict.NotEnforced, timeout, actuals.KernelMismatch,
		},
		"an agent that is asked can vouch":  {story{pods: always(running(2)), checked: checkedNode(true)}, verdict.Enforced, firstRound, ""},
		"or find a fault":                   {story{pods: always(running(2)), checked: checkedNode(true, mismatch)}, verdict.NotEnforced, firstRound, actuals.KernelMismatch},
		"but not for what it did not check": {story{pods: always(running(2)), checked: checkedNode(false)}, verdict.CannotTell, 44 * time.Second, verdict.AgentUnknown},
		"nor for an earlier generation":     {story{pods: always(running(3)), checked: checkedNode(true)}, verdict.CannotTell, 44 * time.Second, verdict.AgentUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.story.start = time.Now()
				waiter := Waiter{Cluster: &c.story, Timeout: timeout, Progress: func(verdict.Result) {}}
				outcome, result, err := waiter.Wait(t.Context())
				took := time.Since(c.story.start)
				if err != nil || outcome != c.want || took != c.after || result.Pods[0].Reason != c.reason {
					t.Errorf("after %s: %v, %+v; want outcome %d after %s, with the reason %q", took, err, result, c.want, c.after, c.reason)
				}
			})
		})
	}
}

func TestAWaitThatEndsInAnOutageCannotTell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &story{start: time.Now(), pods: []step{{0, running(2)}}, outage: [2]time.Duration{time.Second, time.Hour}}
		waiter := Waiter{Cluster: source, Timeout: time.Minute, Progress: func(verdict.Result) {}}
		if outcome, _, err := waiter.Wait(t.Context()); outcome != verdict.CannotTell || err == nil || !strings.Contains(err.Error(), "refused") {
			t.Errorf("got outcome %d and error %v", outcome, err)
		}
	})
}
