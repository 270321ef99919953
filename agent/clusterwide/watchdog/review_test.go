package watchdog

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func agentPod(ready corev1.ConditionStatus, mode string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{podConditionsKey: mode}},
		Spec:       corev1.PodSpec{NodeName: "a"},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

func published(state actuals.State, lasts time.Duration) map[string]string {
	text, _ := json.Marshal(actuals.Actuals{Version: actuals.Version, State: state, ValidUntil: start.Add(lasts)})
	return map[string]string{actuals.ActualsKey: string(text)}
}

// nodeWith returns a node whose annotation stays current, unless another is given.
func nodeWith(annotations map[string]string, conditions ...corev1.NodeCondition) []*node {
	all := published(actuals.OK, 24*time.Hour)
	maps.Copy(all, annotations)
	return []*node{nodeOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: all}, Status: corev1.NodeStatus{Conditions: conditions}})}
}

func nodeReady(status corev1.ConditionStatus, since time.Time) corev1.NodeCondition {
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(since)}
}

func TestTheBestAgentOfANodeCounts(t *testing.T) {
	const on = "resized"
	terminating := agentPod(corev1.ConditionTrue, on)
	terminating.DeletionTimestamp = &metav1.Time{}
	for name, c := range map[string]struct {
		pods []*corev1.Pod
		want actuals.Liveness
	}{
		"none":            {nil, actuals.NotChecked},
		"ready":           {[]*corev1.Pod{agentPod(corev1.ConditionTrue, on)}, actuals.Checked},
		"not ready":       {[]*corev1.Pod{agentPod(corev1.ConditionFalse, on)}, actuals.NotChecked},
		"terminating":     {[]*corev1.Pod{terminating}, actuals.NotChecked},
		"no conditions":   {[]*corev1.Pod{agentPod(corev1.ConditionTrue, "off")}, actuals.CheckedWithoutConditions},
		"it does not say": {[]*corev1.Pod{agentPod(corev1.ConditionTrue, "")}, actuals.Checked},
		"an upgrade":      {[]*corev1.Pod{agentPod(corev1.ConditionTrue, on), agentPod(corev1.ConditionFalse, on)}, actuals.Checked},
		"turning them on": {[]*corev1.Pod{agentPod(corev1.ConditionTrue, "off"), agentPod(corev1.ConditionTrue, on)}, actuals.Checked},
	} {
		var agents []agent
		for _, pod := range c.pods {
			agents = append(agents, DefaultOptions().agentOf(pod))
		}
		for range 2 {
			slices.Reverse(agents)
			if got := new(reviewer).review(nodeWith(nil), agents, start, start).liveness["a"]; got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
		}
	}
}

// timeline reviews one node as time passes.
type timeline struct {
	*testing.T
	reviewer reviewer
	now      time.Time
	nodes    []*node
	agents   []agent
}

func newTimeline(t *testing.T, annotations map[string]string) *timeline {
	return &timeline{T: t, reviewer: reviewer{options: DefaultOptions()}, now: start, nodes: nodeWith(annotations)}
}

func (l *timeline) after(passed time.Duration) review {
	l.now = l.now.Add(passed)
	return l.reviewer.review(l.nodes, l.agents, l.now, l.now)
}

func (l *timeline) expect(due map[task]*node, want int) {
	l.Helper()
	if len(due) != want {
		l.Fatalf("after %s, %v is due; want %d", l.now.Sub(start), due, want)
	}
}

func TestConditionsAreSweptAfterAMinuteWithNoReadyAgent(t *testing.T) {
	l := newTimeline(t, nil)
	l.expect(l.after(0).sweeps, 0)
	l.expect(l.after(59*time.Second).sweeps, 0)
	l.agents = []agent{{node: "a", liveness: actuals.Checked}}
	l.expect(l.after(time.Second).sweeps, 0)

	l.agents[0].liveness = actuals.NotChecked
	l.expect(l.after(time.Second).sweeps, 0)
	first := l.after(time.Minute).sweeps
	l.expect(first, 1)
	if again := l.after(time.Hour).sweeps; !maps.Equal(first, again) {
		t.Errorf("with no change, %v became %v", first, again)
	}
	l.agents[0].readinessChanged++
	if again := l.after(time.Second).sweeps; len(again) != 1 || maps.Equal(first, again) {
		t.Errorf("after a moment of readiness, %v became %v", first, again)
	}

	l.reviewer.review(nil, nil, l.now, l.now)
	l.expect(l.after(time.Hour).sweeps, 0)
	l.expect(l.after(time.Minute).sweeps, 1)
}

func TestAHoldEndsALeaseAfterItsAgentOrAtItsOwnEnd(t *testing.T) {
	hold := func(value string, lasts time.Duration) map[string]string {
		return map[string]string{actuals.AutoscalerHoldKey: value, actuals.HoldKey: `{"until": "` + start.Add(lasts).Format(time.RFC3339) + `"}`}
	}
	const never = time.Hour
	for name, c := range map[string]struct {
		annotations map[string]string
		agents      []agent
		want        time.Duration
	}{
		"a dead agent":    {hold("true", 24*time.Hour), nil, 10 * time.Minute},
		"an earlier end":  {hold("true", 90*time.Second), nil, 2 * time.Minute},
		"a damaged hold":  {map[string]string{actuals.AutoscalerHoldKey: "true", actuals.HoldKey: "?"}, nil, 10 * time.Minute},
		"a live agent":    {hold("true", 24*time.Hour), []agent{{node: "a", liveness: actuals.CheckedWithoutConditions}}, never},
		"overruled":       {hold("false", 0), nil, never},
		"somebody else's": {map[string]string{actuals.AutoscalerHoldKey: "true"}, nil, never},
	} {
		l := newTimeline(t, c.annotations)
		l.agents = c.agents
		for due := l.after(0).expiries; len(due) == 0 && l.now.Sub(start) < never; {
			due = l.after(time.Minute).expiries
		}
		if got := l.now.Sub(start); got != c.want {
			t.Errorf("%s: it ends after %s, want %s", name, got, c.want)
		}
	}
}

func TestStaleReadinessIsNotBelieved(t *testing.T) {
	held := map[string]string{actuals.AutoscalerHoldKey: "true", actuals.HoldKey: "{}"}
	for name, c := range map[string]struct {
		annotations map[string]string
		ready       corev1.ConditionStatus
		want        actuals.Liveness
	}{
		"all is well":           {nil, corev1.ConditionTrue, actuals.Checked},
		"a node with a fault":   {published(actuals.Drift, time.Hour), corev1.ConditionTrue, actuals.Checked},
		"an unreachable node":   {nil, corev1.ConditionUnknown, actuals.NotChecked},
		"a node is not Ready":   {nil, corev1.ConditionFalse, actuals.NotChecked},
		"an expired annotation": {published(actuals.OK, 0), corev1.ConditionTrue, actuals.NotChecked},
		"a damaged annotation":  {map[string]string{actuals.ActualsKey: "?"}, corev1.ConditionTrue, actuals.NotChecked},
		"a blind agent":         {published(actuals.Unknown, time.Hour), corev1.ConditionTrue, actuals.NotChecked},
	} {
		annotations := maps.Clone(held)
		maps.Copy(annotations, c.annotations)
		l := newTimeline(t, nil)
		l.nodes = nodeWith(annotations, nodeReady(c.ready, start))
		l.agents = []agent{{node: "a", liveness: actuals.Checked}}
		liveness := l.after(0).liveness["a"]
		later := l.after(10 * time.Minute)
		isDead := c.want == actuals.NotChecked
		if liveness != c.want || (len(later.sweeps) == 1) != isDead || (len(later.expiries) == 1) != isDead {
			t.Errorf("%s: it is %s, and later %+v is due", name, liveness, later)
		}
	}
}

func TestANodeThatDiesWhileNotReadyIsSweptAgain(t *testing.T) {
	l := newTimeline(t, nil)
	l.agents = []agent{{node: "a", liveness: actuals.Checked}}
	l.nodes = nodeWith(published(actuals.OK, time.Hour), nodeReady(corev1.ConditionFalse, start))
	l.after(0)
	notReady := l.after(time.Minute).sweeps
	l.nodes = nodeWith(published(actuals.OK, time.Hour), nodeReady(corev1.ConditionUnknown, l.now))
	unreachable := l.after(time.Second).sweeps
	expired := l.after(time.Hour).sweeps
	all := maps.Clone(notReady)
	maps.Copy(all, unreachable)
	maps.Copy(all, expired)
	l.expect(all, 3)
}
