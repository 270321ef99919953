package verdict

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/agent/report"
)

// PodResult is a pod and the verdict on it.
type PodResult struct {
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
	// Kills has the last OOM kill of each container whose limit was enforced. Only the command explain sets it.
	Kills []report.Finding `json:"kills,omitempty"`
	// CPU says how each container fares for CPU. Only the command explain sets it.
	CPU []cpu.Container `json:"cpu,omitempty"`
}

// Container is a container's requests and limits in the Pod object.
type Container struct {
	Name      string            `json:"name"`
	Spec      actuals.Resources `json:"spec,omitzero"`
	Allocated actuals.Resources `json:"allocated,omitzero"`
	Status    actuals.Resources `json:"status,omitzero"`
}

func sortWorstFirst(pods []PodResult) {
	slices.SortFunc(pods, func(a, b PodResult) int {
		return cmp.Or(
			cmp.Compare(a.Rank(), b.Rank()),
			fleet.CompareSeverities(a.Severity, b.Severity),
			cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(len(b.Kills), len(a.Kills)),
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
	Pods []PodResult `json:"pods,omitzero"`
}

// ResultOf sorts pods, and sums them up.
func ResultOf(pods []PodResult) Result {
	sortWorstFirst(pods)
	counts := fleet.Counts{}
	for i := range pods {
		if pods[i].Reason != NotRunning {
			counts[pods[i].State]++
		}
	}
	if pods == nil {
		pods = []PodResult{}
	}
	return Result{State: counts.Worst(), Pods: pods}
}

// Examples returns the worst pod for each reason, as the pods of one workload mostly go wrong in the same way.
// If no pod differs it returns the first. It also has a pod that was OOM-killed, if there is one.
func (r Result) Examples() []PodResult {
	var examples []PodResult
	for _, pod := range r.Pods {
		isNew := !slices.ContainsFunc(examples, func(example PodResult) bool { return example.Reason == pod.Reason })
		isFirstKill := len(pod.Kills) > 0 && !slices.ContainsFunc(examples, func(example PodResult) bool { return len(example.Kills) > 0 })
		if len(examples) == 0 || (pod.Differs() && isNew) || isFirstKill {
			examples = append(examples, pod)
		}
	}
	return examples
}

// ContainersOf returns the sizes that a Pod object has.
func ContainersOf(pod *corev1.Pod) []Container {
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
