package verdict

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Evidence is all that could be had about one pod.
type Evidence struct {
	Pod  *corev1.Pod
	Node NodeStatus
	// Reading is zero if the pod's node was not asked.
	Reading Reading
	// Now is by the API server's clock.
	Now time.Time
	// IsJustResized says that this command has made the pod's generation. A condition about that shows a live agent.
	IsJustResized bool
}

// NodeStatus is what the watchdog and a Node's annotation say about the node's pods.
type NodeStatus struct {
	// Liveness is empty if there is no watchdog.
	Liveness actuals.Liveness
	// Problem says why no verdict of the node's agent can be relied on.
	Problem string
	// HasAnnotation says that an agent has run on the node at some time.
	HasAnnotation bool
	// Annotation is nil if there is a problem, or if the user may not read the Node.
	Annotation *Annotation
}

// Annotation is what a Node's current annotation says.
type Annotation struct {
	ObservedAt time.Time
	// IsComplete says that every running container was checked, and that every pod that differs is listed.
	IsComplete bool
	Listed     map[types.UID]actuals.Pod
}

// Reading is what came of asking a node for its kernel's values.
type Reading struct {
	// Report is nil if there was no answer.
	Report *report.Report
	Source Source
	// NoAgent is set if the node has no agent's pod, and Failure if something that is there, or may be, gave no answer.
	NoAgent, Failure error
	Kubelet          KubeletFailure
}

// Entry returns the pod's part of its node's report, or nil if there is none on its present spec.
func (e Evidence) Entry() *report.Pod {
	if e.Reading.Report == nil {
		return nil
	}
	pods := e.Reading.Report.Pods
	i := slices.IndexFunc(pods, func(pod report.Pod) bool { return pod.UID == e.Pod.UID })
	if i < 0 || pods[i].Generation < e.Pod.Generation {
		return nil
	}
	return &pods[i]
}

// NothingCanAsk reports whether there is no sign of anything that reads the pod's cgroups.
func (e Evidence) NothingCanAsk() bool {
	showsAgent := e.Node.Liveness != "" || e.Node.HasAnnotation || conditionOf(e.Pod).Type != ""
	return !showsAgent && e.Reading.Report == nil && e.Reading.Failure == nil
}

// IsUnwatched reports whether there should be news of the pod's cgroups, and none can reach this user now.
func (e Evidence) IsUnwatched() bool {
	if e.Reading.Report != nil || e.NothingCanAsk() || e.Pod.Spec.NodeName == "" {
		return false
	}
	return e.Node.Problem != "" || e.Node.Liveness == actuals.CheckedWithoutConditions
}

// Differences returns the values in the pod's cgroups that were last seen to differ from its allocation. It reports false
// if something is known to differ, and the list does not have all of it.
func (e Evidence) Differences() (list []actuals.Difference, isWhole bool) {
	if e.Entry() == nil {
		return e.listedDifferences()
	}
	// Only an agent knows which values are a known writer's.
	if e.Reading.Source != FromAgent {
		list, _ = e.listedDifferences()
		list = slices.DeleteFunc(list, func(value actuals.Difference) bool { return value.KnownWriter == "" })
	}
	findings := e.Reading.Report.Findings
	for i := range findings {
		if finding := &findings[i]; finding.UID == e.Pod.UID && finding.IsWrongValue() {
			list = append(list, report.DifferenceOf(finding))
		}
	}
	return list, true
}

// listedDifferences goes by a condition on an earlier generation too, as kubelet may not have written the cgroups since.
func (e Evidence) listedDifferences() (list []actuals.Difference, isWhole bool) {
	condition := conditionOf(e.Pod)
	if condition.Status != corev1.ConditionFalse {
		return nil, e.listing().Reason.Class() != actuals.Mismatch || fromAPI(e).State != actuals.Drift
	}
	listed, err := actuals.ReadDifferences(condition.Message)
	if err != nil {
		// An earlier agent writes no list. Its reason shows whether a value is wrong.
		return nil, actuals.Reason(condition.Reason).Class() == actuals.Resize
	}
	return listed.Values, listed.Omitted == 0
}
