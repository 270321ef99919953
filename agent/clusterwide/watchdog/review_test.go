package watchdog

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func agentPod(ready corev1.ConditionStatus, args ...string) *corev1.Pod {
	return &corev1.Pod{
		Spec:   corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Args: args}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

func nodeWith(annotations map[string]string) []*node {
	return []*node{nodeOf(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: annotations}})}
}

func TestTheBestAgentOfANodeCounts(t *testing.T) {
	const on = "--pod-conditions=resized"
	terminating := agentPod(corev1.ConditionTrue, on)
	terminating.DeletionTimestamp = &metav1.Time{}
	for name, c := range map[string]struct {
		pods []*corev1.Pod
		want actuals.Liveness
	}{
		"none":             {nil, actuals.NotChecked},
		"ready":            {[]*corev1.Pod{agentPod(corev1.ConditionTrue, on)}, actuals.Checked},
		"not ready":        {[]*corev1.Pod{agentPod(corev1.ConditionFalse, on)}, actuals.NotChecked},
		"terminating":      {[]*corev1.Pod{terminating}, actuals.NotChecked},
		"no conditions":    {[]*corev1.Pod{agentPod(corev1.ConditionTrue)}, actuals.CheckedWithoutConditions},
		"turned off later": {[]*corev1.Pod{agentPod(corev1.ConditionTrue, on, "--pod-conditions=off")}, actuals.CheckedWithoutConditions},
		"an upgrade":       {[]*corev1.Pod{agentPod(corev1.ConditionTrue, on), agentPod(corev1.ConditionFalse, on)}, actuals.Checked},
		"turning them on":  {[]*corev1.Pod{agentPod(corev1.ConditionTrue), agentPod(corev1.ConditionTrue, on)}, actuals.Checked},
	} {
		var agents []agent
		for _, pod := range c.pods {
			agents = append(agents, agentOf(pod))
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

func (l *timeline) expect(due map[chore]*node, want int) {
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
