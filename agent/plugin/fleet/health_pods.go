package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
)

// mostEventReads bounds the requests for pods whose status does not say why they wait. Most wait for one reason.
const mostEventReads = 10

// watchdogProblem says why an install's watchdog does not work, or returns "" if it does or if there is none.
func watchdogProblem(ctx context.Context, source *cluster.Cluster, daemonSet string) (string, error) {
	deployment, err := source.WatchdogDeployment(ctx, daemonSet)
	// Without the right, a dead watchdog still shows once its status has expired.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", nil
	}
	if err != nil || deployment.Status.ReadyReplicas > 0 {
		return "", err
	}
	causes := slices.Sorted(maps.Values(whyNotStarted(ctx, source, cluster.WatchdogComponent)))
	cause := cmp.Or(cmp.Or(causes...), refusalOf(deployment), "see the log of Deployment "+deployment.Name)
	return "the watchdog is not ready, so no verdict can be relied on: " + cause, nil
}

// refusalOf returns why a Deployment's pods cannot be created, or "".
func refusalOf(deployment *appsv1.Deployment) string {
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return condition.Message
		}
	}
	return ""
}

// whyNotStarted says for each node why its pod of a component does not run. A request that fails only costs these details.
func whyNotStarted(ctx context.Context, source *cluster.Cluster, component cluster.Component) map[string]string {
	causes := map[string]string{}
	eventReads := 0
	_ = source.EachPodOf(ctx, component, func(pod *corev1.Pod) error {
		if cluster.IsReady(pod) || pod.DeletionTimestamp != nil {
			return nil
		}
		cause := causeInStatus(pod)
		// A volume that cannot be mounted shows only in an Event.
		if cause == "" && pod.Status.Phase == corev1.PodPending && eventReads < mostEventReads {
			eventReads++
			cause, _ = source.LastWarning(ctx, pod)
		}
		if cause != "" {
			causes[nodeFor(pod)] = fmt.Sprintf("pod %s: %s", pod.Name, cause)
		}
		return nil
	})
	return causes
}

// causeInStatus returns why a pod's status says that it does not run, or "".
func causeInStatus(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "it is not scheduled: " + cmp.Or(condition.Message, condition.Reason)
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		ended := status.LastTerminationState.Terminated
		switch {
		case waiting != nil && ended != nil:
			return fmt.Sprintf("container %s keeps ending, last with status %d (%s)", status.Name, ended.ExitCode, ended.Reason)
		case waiting != nil && waiting.Message != "":
			return fmt.Sprintf("container %s has not started: %s: %s", status.Name, waiting.Reason, waiting.Message)
		}
	}
	return pod.Status.Message
}

// nodeFor returns the node that a pod is on. A DaemonSet's pod that is not scheduled names it only in its affinity.
func nodeFor(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
			return term.MatchFields[0].Values[0]
		}
	}
	return ""
}
