package verdict

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// How long an agent is given to write the condition for a fault, before the lack of one means that there is none. It
// takes about a second to confirm a fault, and four to say that it cannot check a pod. The times in a Pod are cut to the second.
const (
	// afterStart counts from the start of the pod's last container.
	afterStart = 8 * time.Second
	// afterStatus counts from kubelet's last report, as the agent cannot check a container before it is told of it.
	afterStatus = 6 * time.Second
	// afterResize is for a pod that was resized and has no condition at all, as when it was there before the agent.
	// A resize that the agent sees gets one, so there is no hurry.
	afterResize = time.Minute
	// beforeAnnotation is how long before a Node's annotation was made a container must have started to be in it.
	beforeAnnotation = 30 * time.Second
)

// goodNews gives the verdict on a running pod of which nothing bad is known.
func goodNews(evidence Evidence) Verdict {
	pod := evidence.Pod
	node := evidence.Node
	reported, isReported := fromCondition(pod)
	if node.Liveness == "" && node.Annotation == nil && (!isReported || !evidence.IsJustResized) {
		return unknown(AgentUnknown, "there is no telling whether an agent is watching it, as there is no ConfigMap "+
			actuals.StatusNamespace+"/"+actuals.StatusName+" and you may not get Nodes\n"+
			"Next: Ask the cluster's operator whether Actuary is installed, with the chart value watchdog.enabled=true.")
	}
	if isReported && reported.State == actuals.OK && node.Liveness != actuals.CheckedWithoutConditions {
		return reported
	}
	startedAt, allRun := lastStart(pod)
	isUnresized := pod.Generation <= 1
	lacksCondition := conditionOf(pod).Type == ""
	switch {
	case node.Liveness == actuals.Checked && allRun && lacksCondition:
		return bySilence(pod, startedAt, evidence.Now)
	case isUnresized && allRun && evidence.isClearedByAnnotation(startedAt):
		return Verdict{Answer: Enforced, State: actuals.OK, Message: "the agent has checked all of the node, and does not list this pod", Source: FromNode}
	case !allRun:
		return unknown(NotChecked, "a container is not running, so it has no cgroup to check")
	case isUnresized:
		return unknown(NotReported, "it was never resized, and the agent has not reported on it\n"+
			"Next: Ask the cluster's operator for the chart's default podConditions and watchdog, or for the Role actuary-diagnose.")
	default:
		return notChecked(pod)
	}
}

func notChecked(pod *corev1.Pod) Verdict {
	return unknown(NotChecked, fmt.Sprintf("kubelet reports no resize in progress, but no agent has checked generation %d against the kernel\n"+
		"Next: If this lasts, ask the cluster's operator whether an agent runs on the node, with pod conditions on.", pod.Generation))
}

// bySilence judges a pod that has no condition, on a node whose agent gives one to each pod that it finds fault with.
func bySilence(pod *corev1.Pod, startedAt, now time.Time) Verdict {
	quietFor := now.Sub(lastWrite(pod))
	switch {
	case pod.Generation > 1 && quietFor < afterResize:
		return notChecked(pod)
	case now.Sub(startedAt) < afterStart || quietFor < afterStatus:
		verdict := unknown(NotChecked, "it has only just started or changed, and the agent may not have checked it yet")
		verdict.IsTooNew = true
		return verdict
	default:
		return Verdict{Answer: Enforced, State: actuals.OK, Message: "an agent is watching it, and has found no fault", Source: FromWatchdog}
	}
}

// isClearedByAnnotation is only for a pod that was never resized, as the annotation names no generation.
func (e Evidence) isClearedByAnnotation(startedAt time.Time) bool {
	annotation := e.Node.Annotation
	listed := e.listing()
	isFine := listed.State == "" || listed.Reason == actuals.Shrunk
	return annotation != nil && annotation.IsComplete && isFine && annotation.ObservedAt.Sub(startedAt) >= beforeAnnotation
}

// lastStart returns when the last of the containers that run throughout started, and whether all of them run.
func lastStart(pod *corev1.Pod) (last time.Time, allRun bool) {
	for _, container := range kubelet.Containers(pod) {
		running := container.Status.State.Running
		exit := container.Status.State.Terminated
		switch {
		case !container.RunsThroughout() || (exit != nil && !container.RestartsAfter(exit.ExitCode)):
			// It is not meant to run.
		case running == nil:
			return last, false
		case running.StartedAt.After(last):
			last = running.StartedAt.Time
		}
	}
	return last, true
}

// lastWrite returns when the pod's size or status was last written, by the API server's clock.
func lastWrite(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, entry := range pod.ManagedFields {
		if entry.Subresource != "" && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
