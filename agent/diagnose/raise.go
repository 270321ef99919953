package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// This file has the next step after a kill at a limit that was enforced.

// raise is a memory limit of the spec, and a higher one to try.
type raise struct {
	// container is nil for the pod-level limit.
	container *report.Container
	to        actuals.Bytes
}

// raises returns the limits that give the victim more room, in the order in which the API server takes them. There are none
// where no limit was reached that the spec has.
func (d *diagnosis) raises() []raise {
	podLevel := kubelet.PodLevel(d.object()).Limits.Memory
	container := d.limitedContainer()
	switch {
	case kubelet.IsLimit(podLevel) && (container == nil || d.Kill.ImposedBy == report.AtPod):
		return []raise{{to: halfAsMuchAgain(podLevel)}}
	case container == nil:
		return nil
	}
	own := raise{container, halfAsMuchAgain(container.Spec.Limits.Memory)}
	// No container's limit may be above the pod's.
	if kubelet.IsLimit(podLevel) && podLevel.Less(actuals.Of(own.to)) {
		return []raise{{to: halfAsMuchAgain(podLevel)}, own}
	}
	return []raise{own}
}

// limitedContainer returns the container that held the memory, or else the victim, if it has a memory limit of its own.
func (d *diagnosis) limitedContainer() *report.Container {
	for _, name := range []string{d.Kill.HeldBy, d.Container} {
		if container := d.pod.Container(name); container != nil && kubelet.IsLimit(container.Spec.Limits.Memory) {
			return container
		}
	}
	return nil
}

func halfAsMuchAgain(limit actuals.Value[actuals.Bytes]) actuals.Bytes {
	amount, _ := limit.Get()
	return amount + amount/2
}

func (d *diagnosis) stepForKill() Step {
	holder := d.pod.Container(cmp.Or(d.Kill.HeldBy, d.Container))
	raises := d.raises()
	isInit := func(r raise) bool { return r.container != nil && r.container.Kind == report.Init }
	// This kubelet would start the container at the new size, under a pod cgroup that keeps the old one.
	wouldHitBug := d.Kill.Processes == 0 && d.pod.Node.Kubelet.Has(kubelet.CrashLoopBug)
	switch {
	case holder != nil && holder.Kind == report.Ephemeral:
		return UseLessInDebugContainer
	case d.mayHaveGrownSinceKill():
		return WatchNewLimit
	case len(raises) == 0:
		return ReadKernelLog
	case wouldHitBug || slices.ContainsFunc(raises, isInit) || !d.canResize(report.MemoryLimit):
		return RaiseLimitInTemplate
	default:
		return RaiseLimit
	}
}

func (d *diagnosis) mayHaveGrownSinceKill() bool {
	limitNow := d.pod.Spec.Limits.Memory
	if container := d.limitedContainer(); container != nil && d.Kill.ImposedBy != report.AtPod {
		limitNow = container.Spec.Limits.Memory
	}
	if limitThen := cmp.Or(d.Kill.From.Memory, d.Kill.To.Memory); !limitThen.IsAbsent() {
		return limitThen.Less(limitNow)
	}
	resizedAt := kubelet.LastResize(d.object())
	return d.wasResized() && !kubelet.WasNeverResized(d.object()) && (resizedAt.IsZero() || resizedAt.After(d.Kill.At))
}

// raising puts what else helps before an advice to raise a limit.
func (d *diagnosis) raising(how string) string {
	const onlyAStart = "That figure is only a start, as a kill does not show how much the application needs."
	if d.Kill.InSharedMemory {
		return fmt.Sprintf("Delete those files, or cap the volume with a sizeLimit. If they are needed, raise %s %s", how, onlyAStart)
	}
	return fmt.Sprintf("Raise %s %s", how, onlyAStart)
}

func (d *diagnosis) raiseLimit() string {
	var commands []string
	for _, r := range d.raises() {
		commands = append(commands, d.resizeCommand(r))
	}
	advice := d.raising(fmt.Sprintf("the limit: `%s`.", strings.Join(commands, " && ")))
	if d.pod.Owner.Kind != "" {
		advice += " Put the size that works in the pod's template too."
	}
	return advice
}

func (d *diagnosis) resizeCommand(r raise) string {
	part := "--pod-level"
	decidesClass := true
	if r.container != nil {
		part = "-c " + word(r.container.Name)
		decidesClass = d.object().Spec.Resources == nil
	}
	command := []string{"kubectl actuary resize", word("pod/" + d.Pod), "-n", word(d.Namespace), part}
	amount := "memory=" + r.to.InMi(0)
	// A resize cannot change a pod's class.
	if decidesClass && d.object().Status.QOSClass == corev1.PodQOSGuaranteed {
		command = append(command, "--requests", amount)
	}
	return strings.Join(append(command, "--limits", amount), " ")
}

func (d *diagnosis) raiseLimitInTemplate() string {
	var limits []string
	for _, r := range d.raises() {
		limit := "spec.resources.limits.memory"
		if r.container != nil {
			limit = "the memory limit of container " + r.container.Name
		}
		limits = append(limits, limit+" to "+r.to.InMi(0))
	}
	return d.raising(strings.Join(limits, " and ") + " in the pod's template or manifest, so that a new pod has it.")
}
