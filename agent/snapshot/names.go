package snapshot

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/report"
)

// A snapshot may come from a stranger, and its names reach the commands that advice suggests. So a name that Kubernetes
// would have refused, and that a shell or a flag parser could misread, is refused here too.
var plainName = regexp.MustCompile(`^([a-zA-Z0-9][-a-zA-Z0-9._]*)?$`)

func checkNames(names ...string) error {
	for _, name := range names {
		if !plainName.MatchString(name) {
			return fmt.Errorf("%.200q is not a name that Kubernetes allows", name)
		}
	}
	return nil
}

// checkPodNames leaves out the owners, whose names the API server does not check either.
func checkPodNames(pod *corev1.Pod) error {
	names := []string{pod.Namespace, pod.Name, string(pod.UID), pod.Spec.NodeName}
	eachContainerName(pod, func(name *string) { names = append(names, *name) })
	for _, volume := range pod.Spec.Volumes {
		names = append(names, volume.Name)
	}
	return checkNames(names...)
}

func checkHistoryNames(pod *report.PodHistory) error {
	names := []string{pod.Namespace, pod.Name, string(pod.UID)}
	for _, change := range pod.Changes {
		names = append(names, change.Container)
	}
	return checkNames(names...)
}

func eachContainerName(pod *corev1.Pod, visit func(*string)) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			visit(&containers[i].Name)
		}
	}
	for i := range pod.Spec.EphemeralContainers {
		visit(&pod.Spec.EphemeralContainers[i].Name)
	}
	status := &pod.Status
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses} {
		for i := range statuses {
			visit(&statuses[i].Name)
		}
	}
}
