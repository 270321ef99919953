// Package verdict says whether the kernel enforces the spec of a pod. Every command of the plugin asks Of. It does no I/O.
package verdict

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/agent/report"
)

// Why the state of a pod is Unknown, where no agent has said so.
const (
	// NotRunning is a pod that has not started, has finished, or is being deleted.
	NotRunning actuals.Reason = "NotRunning"
	// NotReported is a pod that was never resized and has no condition, where that does not show that it is fine.
	NotReported actuals.Reason = "NotReported"
	// NotChecked is a pod whose present generation no agent has reported on.
	NotChecked actuals.Reason = "NotChecked"
	// AgentUnknown is a pod of which the user cannot learn whether an agent is watching it.
	AgentUnknown actuals.Reason = "AgentUnknown"
	// Deleted is a pod that only a node's history has.
	Deleted actuals.Reason = "Deleted"
)

// Source is where a Verdict comes from.
type Source string

// The sources.
const (
	FromCondition Source = "condition"
	FromStatus    Source = "status"
	FromNode      Source = "node"
	// FromWatchdog is a pod with no condition, on a node whose agent would have given it one for a fault.
	FromWatchdog Source = "watchdog"
	// FromAgent is the report that the agent gave for this command.
	FromAgent Source = "agent"
)

// Answer says whether the kernel enforces a pod's present spec.
type Answer int

// The answers.
const (
	CannotTell Answer = iota
	Enforced
	// NotYet is a pod that lacks its size, and may still get it: kubelet is at work, or the pod has yet to start.
	NotYet
	// NotEnforced is a pod that will not get its size unless someone acts.
	NotEnforced
)

// Verdict is what is known of one pod. State says whether it needs a look, and Answer whether it has its size. The two
// can differ: a known writer's value is no fault, and still it is not the spec.
type Verdict struct {
	Answer Answer        `json:"-"`
	State  actuals.State `json:"state"`
	// Severity is known only to a user who may read Nodes.
	Severity actuals.Severity `json:"severity,omitempty"`
	Reason   actuals.Reason   `json:"reason,omitempty"`
	// Message has a line each for the finding, the cause and the next step, as far as they are known. It is only for showing.
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Source  Source    `json:"source"`
	// IsTooNew says that an agent has not had time to check the pod, and that only time has to pass for an answer.
	IsTooNew bool `json:"-"`
}

// Of gives the verdict on a pod. A node's report on the present spec decides. Without one, bad news counts from wherever
// it comes, and good news only from an agent that is known to be watching.
func Of(evidence Evidence) PodResult {
	pod := evidence.Pod
	result := PodResult{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName, Generation: pod.Generation}
	if evidence.Entry() != nil {
		return result.WithReading(evidence.Reading)
	}
	result.Verdict = evidence.withKubeletFailure(fromAPI(evidence))
	return result
}

// IsQuiet reports whether the pod is Unknown only because an agent has nothing to say about such a pod.
func (v Verdict) IsQuiet() bool { return v.Reason == NotRunning || v.Reason == NotReported }

// Differs reports whether the pod needs a look.
func (v Verdict) Differs() bool { return v.State != actuals.OK && !v.IsQuiet() }

// Rank orders verdicts: the worst has the lowest.
func (v Verdict) Rank() int {
	if v.IsQuiet() {
		return len(fleet.States())
	}
	return slices.Index(fleet.States(), v.State)
}

// answerFor returns the answer for a pod that lacks its size for a reason.
func answerFor(reason actuals.Reason) Answer {
	if kubeletRetries := reason.Class() == actuals.Resize && reason != actuals.ResizeInfeasible; kubeletRetries {
		return NotYet
	}
	return NotEnforced
}

func stateOf(reason actuals.Reason, severity actuals.Severity) actuals.State {
	state, _ := report.Verdict(report.Finding{Reason: reason, Severity: severity})
	return state
}
