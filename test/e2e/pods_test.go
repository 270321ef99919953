//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// usual is a size that starts quickly under emulation, where a container with a low CPU limit never does.
const usual fixture.Size = "50m/500m 32Mi/128Mi"

func pods() typedcorev1.PodInterface { return cluster.client.CoreV1().Pods(metav1.NamespaceDefault) }

func (s *scenario) create(all ...*corev1.Pod) {
	s.Helper()
	for _, pod := range all {
		_, err := pods().Create(s.ctx, pod, metav1.CreateOptions{})
		s.must(err)
	}
}

// start creates pods and waits until they run.
func (s *scenario) start(all ...*corev1.Pod) {
	s.Helper()
	s.create(all...)
	for _, pod := range all {
		s.awaitSettled(pod.Name)
	}
}

func (s *scenario) pod(name string) *corev1.Pod {
	s.Helper()
	pod, err := pods().Get(s.ctx, name, metav1.GetOptions{})
	s.must(err)
	return pod
}

func (s *scenario) awaitPod(name, what string, check func(*corev1.Pod) error) {
	s.Helper()
	s.await(name+" "+what, func(ctx context.Context) error {
		pod, err := pods().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return check(pod)
	})
}

// awaitSettled waits until kubelet says that a pod runs, or has succeeded, at the size in its spec.
func (s *scenario) awaitSettled(name string) {
	s.Helper()
	s.awaitPod(name, "to settle", settled)
}

func settled(pod *corev1.Pod) error {
	status := pod.Status
	if status.Phase == corev1.PodSucceeded {
		return nil
	}
	if status.Phase != corev1.PodRunning || (status.ObservedGeneration != 0 && status.ObservedGeneration < pod.Generation) {
		return fmt.Errorf("it is %s at generation %d of %d: %s", status.Phase, status.ObservedGeneration, pod.Generation, status.Message)
	}
	for _, condition := range status.Conditions {
		if strings.HasPrefix(string(condition.Type), "PodResize") {
			return fmt.Errorf("%s %s %s", condition.Type, condition.Reason, condition.Message)
		}
	}
	if len(status.EphemeralContainerStatuses) < len(pod.Spec.EphemeralContainers) {
		return errors.New("its ephemeral container has no status")
	}
	for _, container := range append(status.ContainerStatuses, status.EphemeralContainerStatuses...) {
		if container.State.Running == nil {
			return fmt.Errorf("container %s is %s", container.Name, asJSON(container.State))
		}
	}
	return nil
}

func (s *scenario) tryResize(name, patch string) error {
	_, err := pods().Patch(s.ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "resize")
	return err
}

func appPatch(size fixture.Size) string {
	return fmt.Sprintf(`{"spec":{"containers":[{"name":"app","resources":%s}]}}`, asJSON(size.Requirements()))
}

// resize asks for a new size for the container named app.
func (s *scenario) resize(name string, size fixture.Size) {
	s.Helper()
	if podsHaveSwap() {
		now := s.pod(name).Spec.Containers[0].Resources
		next := size.Requirements()
		if changesMemory(now.Requests, next.Requests) || changesMemory(now.Limits, next.Limits) {
			s.Skip("kubelet refuses to resize the memory of a container with swap in place")
		}
	}
	s.must(s.tryResize(name, appPatch(size)))
}

func changesMemory(now, patch corev1.ResourceList) bool {
	memory, patched := patch[corev1.ResourceMemory]
	return patched && !memory.Equal(*now.Memory())
}

func (s *scenario) delete(name string) {
	s.Helper()
	s.must(pods().Delete(s.ctx, name, metav1.DeleteOptions{}))
}

func (s *scenario) deleteAll() {
	s.Helper()
	s.await("the test's pods to go", func(ctx context.Context) error {
		list, err := pods().List(ctx, metav1.ListOptions{})
		if err != nil || len(list.Items) == 0 {
			return err
		}
		err = pods().DeleteCollection(ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}, metav1.ListOptions{})
		return errors.Join(err, fmt.Errorf("%d are left", len(list.Items)))
	})
}

// containerID returns the ID of the container named app.
func (s *scenario) containerID(name string) string {
	s.Helper()
	_, id, _ := strings.Cut(s.pod(name).Status.ContainerStatuses[0].ContainerID, "://")
	return id
}
