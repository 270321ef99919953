// Package query answers, from outside the nodes, whether the kernel enforces the spec of some pods.
//
// It needs only the right to read those pods. It also uses the Nodes' annotations and the agents' reports, where the
// user has the rights for them.
package query

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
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

// Verdict says whether the kernel enforces a pod's present spec. It does so if State is OK.
type Verdict struct {
	State actuals.State `json:"state"`
	// Severity is known only to a user who may read Nodes.
	Severity actuals.Severity `json:"severity,omitempty"`
	Reason   actuals.Reason   `json:"reason,omitempty"`
	// Message has a line each for the finding, the cause and the next step, as far as they are known.
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Source  Source    `json:"source"`

	// isHopeless says that the pod will not reach its present spec unless someone acts.
	isHopeless bool
	// isTooNew says that an agent has not had time to check the pod, and that only time has to pass for a verdict.
	isTooNew bool
}

// Pod is a pod and the verdict on it.
type Pod struct {
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Node       string    `json:"node,omitempty"`
	Generation int64     `json:"generation,omitempty"`
	Verdict
	// Containers has what the Pod object shows. Only Explain sets it, and List where it is asked to.
	Containers []Container `json:"containers,omitempty"`
	// Report is the agent's report on this pod alone, and NodeReport is that on its whole node. Only Explain sets them.
	Report     *report.Report `json:"report,omitempty"`
	NodeReport *report.Report `json:"-"`
}

// Container is a container's requests and limits in the Pod object.
type Container struct {
	Name      string            `json:"name"`
	Spec      actuals.Resources `json:"spec,omitzero"`
	Allocated actuals.Resources `json:"allocated,omitzero"`
	Status    actuals.Resources `json:"status,omitzero"`
}

// IsQuiet reports whether the pod is Unknown only because an agent has nothing to say about such a pod.
func (v Verdict) IsQuiet() bool { return v.Reason == NotRunning || v.Reason == NotReported }

// Differs reports whether the pod needs a look.
func (v Verdict) Differs() bool { return v.State != actuals.OK && !v.IsQuiet() }

func (v Verdict) rank() int {
	if v.IsQuiet() {
		return len(fleet.States())
	}
	return slices.Index(fleet.States(), v.State)
}

func sortWorstFirst(pods []Pod) {
	slices.SortFunc(pods, func(a, b Pod) int {
		return cmp.Or(
			cmp.Compare(a.rank(), b.rank()),
			fleet.CompareSeverities(a.Severity, b.Severity),
			cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Name, b.Name),
		)
	})
}

// Result is the verdict on some pods, as `-o json` prints it.
type Result struct {
	// State is the worst of the running pods' states, or Unknown if none runs.
	State actuals.State `json:"state"`
	// Message says how a wait ended.
	Message string `json:"message,omitempty"`
	// Pods is ordered worst first.
	Pods []Pod `json:"pods,omitzero"`
}

// ResultOf sorts pods, and sums them up.
func ResultOf(pods []Pod) Result {
	sortWorstFirst(pods)
	counts := fleet.Counts{}
	for i := range pods {
		if pods[i].Reason != NotRunning {
			counts[pods[i].State]++
		}
	}
	if pods == nil {
		pods = []Pod{}
	}
	return Result{State: counts.Worst(), Pods: pods}
}

func containersOf(pod *corev1.Pod) []Container {
	var containers []Container
	for _, c := range kubelet.Containers(pod) {
		if c.Kind == report.Ephemeral {
			continue
		}
		containers = append(containers, Container{
			Name:      c.Name,
			Spec:      kubelet.ResourcesOf(&c.Spec),
			Allocated: kubelet.ResourcesOf(&corev1.ResourceRequirements{Requests: c.Status.AllocatedResources}),
			Status:    kubelet.ResourcesOf(c.Status.Resources),
		})
	}
	return containers
}
