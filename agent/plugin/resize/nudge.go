package resize

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	cpuStep actuals.Millicores = 10
	// memoryStep is less than a page. So the kernel's limit stays as it is, and usage cannot grow to block the way back.
	memoryStep actuals.Bytes = 1
)

// nudge is a small resize of one resource of one container. It has the runtime write all of that container's cgroup,
// and kubelet the files of that resource in the pod's.
type nudge struct {
	container string
	resource  corev1.ResourceName
}

// chooseNudges returns a proposal whose nudges mend all of a pod's faults and pass the guard, or why there is none.
func chooseNudges(ctx context.Context, facts *facts, known verdict.Evidence, faults []actuals.Difference) (*proposal, []Objection, error) {
	accepted := &proposal{asked: known.Pod}
	var chosen []nudge
	// A fault of the pod has the fewer choices, and its nudge may mend a container too.
	faults = slices.SortedStableFunc(slices.Values(faults), func(a, b actuals.Difference) int { return cmp.Compare(a.Container, b.Container) })
	for _, fault := range faults {
		choices := nudgesFor(known.Pod, fault)
		isMended := slices.ContainsFunc(choices, func(choice nudge) bool { return slices.Contains(chosen, choice) })
		var against []Objection
		for i := 0; i < len(choices) && !isMended; i++ {
			proposed, objections, err := choices[i].propose(ctx, facts, known, accepted.asked.DeepCopy())
			if err != nil {
				return nil, nil, err
			}
			against = append(against, objections...)
			if isMended = len(objections) == 0; isMended {
				accepted = proposed
				chosen = append(chosen, choices[i])
			}
		}
		if !isMended {
			return nil, against, nil
		}
	}
	return accepted, nil, nil
}

// propose adds the nudge to a pod's spec, and asks the guard.
func (n nudge) propose(ctx context.Context, facts *facts, known verdict.Evidence, asked *corev1.Pod) (*proposal, []Objection, error) {
	if objections := n.applyTo(asked); len(objections) > 0 {
		return nil, objections, nil
	}
	proposed, err := facts.propose(ctx, nudging, known, asked)
	if err := cmp.Or(err, facts.missingRight()); err != nil {
		return nil, nil, err
	}
	err = facts.predict(ctx, proposed)
	return proposed, guard(proposed), err
}

// nudgesFor returns the nudges of which any one mends a fault, the best first.
func nudgesFor(pod *corev1.Pod, f actuals.Difference) []nudge {
	if f.Container != "" {
		// No usage can block the way back for CPU. But the static CPU policy, which is common, refuses it for a Guaranteed pod.
		if pod.Status.QOSClass == corev1.PodQOSGuaranteed {
			return []nudge{{f.Container, corev1.ResourceMemory}, {f.Container, corev1.ResourceCPU}}
		}
		return []nudge{{f.Container, corev1.ResourceCPU}, {f.Container, corev1.ResourceMemory}}
	}
	resource := corev1.ResourceCPU
	if report.Field(f.Field) == report.MemoryLimit {
		resource = corev1.ResourceMemory
	}
	var nudges []nudge
	for _, container := range kubelet.Containers(pod) {
		if container.RunsThroughout() {
			nudges = append(nudges, nudge{container.Name, resource})
		}
	}
	return nudges
}

// applyTo raises a value in a pod's spec, or says why it must not.
func (n nudge) applyTo(pod *corev1.Pod) []Objection {
	// Up to 1.33 the API server refuses to lower a memory limit, so there would be no way back. It has no observedGeneration either.
	if n.resource == corev1.ResourceMemory && pod.Status.ObservedGeneration == 0 {
		return object(NoSmallResize, "before Kubernetes 1.34, a memory limit that is raised cannot be lowered again")
	}
	isGuaranteed := pod.Status.QOSClass == corev1.PodQOSGuaranteed
	for _, container := range predict.Containers(pod) {
		if container.Name != n.container {
			continue
		}
		size := kubelet.ResourcesOf(&container.Resources)
		raised := size
		if n.resource == corev1.ResourceCPU {
			raise(&raised.Requests.CPU, &raised.Limits.CPU, cpuStep, isGuaranteed)
		} else {
			raise(&raised.Requests.Memory, &raised.Limits.Memory, memoryStep, isGuaranteed)
		}
		if raised != size {
			predict.Set(&container.Resources, raised)
			return nil
		}
	}
	return object(NoSmallResize, "container %s has no %s request or limit to resize", n.container, n.resource)
}

// raise raises the limit, as that needs no room on the node. It raises the request too where the two must stay equal,
// and alone where there is no limit.
func raise[T actuals.Unit](request, limit *actuals.Value[T], step T, keepsEqual bool) {
	oldLimit, _ := limit.Get()
	if oldLimit > 0 {
		*limit = actuals.Of(oldLimit + step)
	}
	if oldRequest, _ := request.Get(); oldRequest > 0 && (oldLimit == 0 || keepsEqual) {
		*request = actuals.Of(oldRequest + step)
	}
}
