// Package predict says what a resize will do, before it is made. It does no I/O.
//
// The API server's refusals come from a dry run, so only kubelet has a model here. What is not known is said, never guessed.
package predict

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// Outcome is what becomes of a resize.
type Outcome string

// The outcomes.
const (
	// Unchanged is a pod that has the size already.
	Unchanged Outcome = "Unchanged"
	Applied   Outcome = "Applied"
	// Restarted is a resize that is applied by restarting a container.
	Restarted Outcome = "Restarted"
	// Evicts is a resize for which kubelet or the scheduler evicts other pods.
	Evicts Outcome = "Evicts"
	// Refused is by the API server. Infeasible, Deferred and BlockedByUsage are by kubelet, and leave the new spec on the pod.
	Refused        Outcome = "Refused"
	Infeasible     Outcome = "Infeasible"
	Deferred       Outcome = "Deferred"
	BlockedByUsage Outcome = "BlockedByUsage"
	// CannotTell is a resize against which nothing is known, where something that could stop it was not seen.
	CannotTell Outcome = "CannotTell"
)

// Note is one thing to know about a resize.
type Note struct {
	Code    kubelet.Code `json:"code"`
	Message string       `json:"message"`
}

// Input is all that is known before a resize. Only Before and After must be set.
type Input struct {
	// Before is the pod as it is, and After the pod with its new spec.
	Before, After *corev1.Pod
	// Refusal is the API server's answer to a dry run. IsTried says that there was a dry run.
	Refusal string
	IsTried bool
	Node    *corev1.Node
	// Neighbours has all the node's pods. It may have this one too.
	Neighbours []*corev1.Pod
	Policies   Policies
	// ServerVersion is the API server's. No kubelet is newer, so it stands in for the node's where no bug is blamed.
	ServerVersion kubelet.Version
	// Report is on the whole node.
	Report *report.Report
	// Template is what the pod's replacement will be made from, and Owner the name of the workload that has it.
	Template *corev1.PodTemplateSpec
	Owner    string
}

// Prediction is what a resize will do to one pod.
type Prediction struct {
	Outcome Outcome `json:"outcome"`
	// Why is set for the outcomes that are not as asked, and for Evicts.
	Why Note `json:"why,omitzero"`
	// Restarts names the containers that restart if the resize is applied.
	Restarts []string `json:"restarts,omitempty"`
	// Victims names the pods that are likely to be evicted, as NAMESPACE/NAME.
	Victims []string `json:"victims,omitempty"`
	// Unknowns has what could stop the resize, and could not be seen.
	Unknowns []Note `json:"unknowns,omitempty"`
	// Faults has the known bugs by which the kernel will not have the new size, although kubelet takes it.
	Faults []Note `json:"faults,omitempty"`
	// Leftovers has what keeps the old size, or will bring it back.
	Leftovers []Note `json:"leftovers,omitempty"`
	// Kernel has the files of the cgroups that will be written. It needs the agent's report.
	Kernel []File `json:"kernel,omitempty"`
}

// Fails reports whether the pod will not get the size.
func (p Prediction) Fails() bool {
	return slices.Contains([]Outcome{Refused, Infeasible, Deferred, BlockedByUsage}, p.Outcome)
}

// MayEvict reports whether other pods are evicted for the resize, or may be.
func (p Prediction) MayEvict() bool {
	return p.Outcome == Evicts || slices.ContainsFunc(p.Unknowns, func(note Note) bool { return note.Code == MayEvict })
}

// resize is an Input, with what the steps of a prediction share.
type resize struct {
	Input
	// was is the size that the kernel was last given, and will be the new one.
	was, will  kubelet.Size
	containers []container
	// entry is the pod in the Report, or nil.
	entry *report.Pod

	unknowns []Note
	victims  []string
}

// container is one container's part in a resize.
type container struct {
	kubelet.Container
	was, will actuals.Resources
	restarts  bool
	// cgroup is nil if it was not seen.
	cgroup *report.Cgroup
}

func (c container) changesCPU() bool {
	return c.was.Requests.CPU != c.will.Requests.CPU || c.was.Limits.CPU != c.will.Limits.CPU
}

func (c container) changesMemory() bool {
	return c.was.Requests.Memory != c.will.Requests.Memory || c.was.Limits.Memory != c.will.Limits.Memory
}

func (c container) changes() bool { return c.was != c.will }

// Of predicts a resize.
func Of(input Input) Prediction {
	r := newResize(input)
	switch {
	case input.Refusal != "":
		return Prediction{Outcome: Refused, Why: Note{ByTheAPI, input.Refusal}}
	case !ChangesSpec(input.Before, input.After) && kubelet.ResizeOf(input.Before).IsSettled():
		return Prediction{Outcome: Unchanged}
	case !input.IsTried:
		r.cannotSee(NotTried, "whether the API server takes it: a dry run needs the right to patch pods/resize")
	}
	prediction := Prediction{Outcome: Applied}
	// kubelet admits the resize of a pod in any phase, once it is bound.
	if input.Before.Spec.NodeName != "" {
		prediction.Outcome, prediction.Why = r.outcome()
	} else {
		r.cannotSee(NotScheduled, "whether a node has room for it at the new size: it has none yet")
	}
	if prediction.Fails() {
		return prediction
	}
	prediction.Restarts = r.restarts()
	prediction.Victims = r.victims
	prediction.Faults = r.faults()
	prediction.Leftovers = r.leftovers()
	prediction.Kernel = r.files()
	prediction.Unknowns = r.unknowns
	switch {
	case prediction.Outcome == Evicts:
	case len(r.unknowns) > 0:
		prediction.Outcome = CannotTell
	case len(prediction.Restarts) > 0:
		prediction.Outcome = Restarted
	}
	return prediction
}

// outcome goes through kubelet's steps in their order.
func (r *resize) outcome() (Outcome, Note) {
	admitted := Applied
	var why Note
	if r.needsAdmission() {
		if why := r.infeasibility(); why.Code != "" {
			return Infeasible, why
		}
		if admitted, why = r.admission(); admitted == Deferred {
			return Deferred, why
		}
	}
	// Other pods are evicted whether or not usage then blocks the resize.
	if blocked := r.usageInTheWay(); blocked.Code != "" && admitted != Evicts {
		return BlockedByUsage, blocked
	}
	return admitted, why
}

func (r *resize) restarts() []string {
	var names []string
	for _, c := range r.containers {
		if c.restarts {
			names = append(names, c.Name)
		}
	}
	return names
}

func (r *resize) cannotSee(code kubelet.Code, what string) {
	if note := (Note{code, what}); !slices.Contains(r.unknowns, note) {
		r.unknowns = append(r.unknowns, note)
	}
}

func newResize(input Input) *resize {
	applied := kubelet.Containers(input.Before)
	if !kubelet.ResizeOf(input.Before).IsSettled() {
		// The spec is then not what the containers have.
		for i, c := range applied {
			if c.Status.Resources != nil {
				applied[i].Spec = *c.Status.Resources
			}
		}
	}
	r := &resize{Input: input, was: kubelet.SizeOf(input.Before, applied), will: kubelet.SizeOf(input.After, kubelet.Containers(input.After))}
	if input.Report != nil {
		if i := slices.IndexFunc(input.Report.Pods, func(pod report.Pod) bool { return pod.UID == input.Before.UID }); i >= 0 {
			r.entry = &input.Report.Pods[i]
		}
	}
	for _, c := range kubelet.Containers(input.Before) {
		part := container{Container: c, was: r.was.Containers[c.Name], will: r.will.Containers[c.Name], cgroup: r.cgroupOf(c.Name)}
		restartsForCPU := part.changesCPU() && RestartsFor(input.Before, c.Name, corev1.ResourceCPU)
		restartsForMemory := part.changesMemory() && RestartsFor(input.Before, c.Name, corev1.ResourceMemory)
		part.restarts = c.IsRunning() && (restartsForCPU || restartsForMemory)
		r.containers = append(r.containers, part)
	}
	return r
}

func (r *resize) cgroupOf(name string) *report.Cgroup {
	if r.entry == nil {
		return nil
	}
	for i := range r.entry.Containers {
		if r.entry.Containers[i].Name == name {
			return r.entry.Containers[i].Cgroup
		}
	}
	return nil
}

// version is kubelet's, from the best that the user may read.
func (r *resize) version() kubelet.Version {
	switch {
	case r.Node != nil:
		return kubelet.VersionOf(r.Node)
	case r.Report != nil:
		return kubelet.ParseVersion(r.Report.NodeInfo.Kubelet)
	default:
		return kubelet.Version{}
	}
}

// podLimits returns the limits of the pod's cgroup at a size, by the rule of the node's kubelet.
func (r *resize) podLimits(size kubelet.Size) actuals.Values {
	if r.version().Has(kubelet.CapsPodByRunningSum) {
		return size.PodLimitsBefore137
	}
	return size.Pod.Limits
}

// writesPod reports whether kubelet looks at the pod's cgroup for a resource, of which changes says whether a container's changes.
func (r *resize) writesPod(changes func(container) bool) bool {
	isUpdated := func(c container) bool { return c.restarts || (c.IsRunning() && changes(c)) }
	return slices.ContainsFunc(r.containers, isUpdated) || kubelet.PodLevel(r.Before) != kubelet.PodLevel(r.After)
}
