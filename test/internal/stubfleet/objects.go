package stubfleet

import (
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/test/internal/fixture"
)

const (
	// size is that of every container, and of the recorded pod that kubelet's replies are made from.
	size fixture.Size = "50m/500m 64Mi/256Mi"
	// replicas is how many pods each Deployment has.
	replicas = 8
	hash     = "7c9f8d6b5d"
)

// NodeName returns the name of a node by its number.
func NodeName(node int) string { return fmt.Sprint("node-", node) }

func uidOf(pod int) types.UID { return types.UID(fmt.Sprintf("%08x-c4a6-4489-9194-e15f47b00a2d", pod)) }

func containerOf(pod int) string { return fmt.Sprintf("c%063x", pod) }

func podName(pod int) string { return fmt.Sprintf("service-%d-%s-%d", pod/replicas, hash, pod) }

func namespaceOf(pod int) string { return fmt.Sprint("team-", pod/replicas%200) }

func podSpec() corev1.PodSpec {
	spec := fixture.Pod("", size).Spec
	spec.Containers[0].Env = []corev1.EnvVar{{Name: "CONFIG", Value: strings.Repeat("x", 2000)}}
	return spec
}

// managedFields is as large as that of a real pod or Deployment.
func managedFields() []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{Manager: "kubectl", FieldsV1: metav1.NewFieldsV1(`{"f:` + strings.Repeat("x", 3000) + `":{}}`)}}
}

func (f *Fleet) pod(i int) corev1.Pod {
	started := metav1.NewTime(f.startedAt.Add(-time.Hour))
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespaceOf(i), Name: podName(i), UID: uidOf(i), Generation: 1, ResourceVersion: "1", CreationTimestamp: started,
			Labels:        map[string]string{"app.kubernetes.io/name": fmt.Sprint("service-", i/replicas), "app.kubernetes.io/version": "1.2.3", "pod-template-hash": hash},
			ManagedFields: managedFields(),
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "apps/v1", Kind: "ReplicaSet", Name: fmt.Sprintf("service-%d-%s", i/replicas, hash), UID: uidOf(-i / replicas), Controller: new(true),
			}},
		},
		Spec: podSpec(),
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, ObservedGeneration: 1, StartTime: &started,
			ContainerStatuses: []corev1.ContainerStatus{{
				Name: "app", ContainerID: "containerd://" + containerOf(i), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
				Resources: new(size.Requirements()), AllocatedResources: size.Requirements().Requests,
			}},
		},
	}
	pod.Spec.NodeName = NodeName(i / f.PodsPerNode)
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: started})
	}
	return pod
}

func (f *Fleet) agentPod(node int) corev1.Pod {
	pod := f.pod(node * f.PodsPerNode)
	pod.Namespace = "actuary"
	pod.Name = NodeName(node)
	return pod
}

// deployment has a higher memory limit than its pods.
func deployment(i int) appsv1.Deployment {
	spec := podSpec()
	spec.Containers[0].Resources = fixture.Size("50m/500m 64Mi/512Mi").Requirements()
	return appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespaceOf(i * replicas), Name: fmt.Sprint("service-", i), ManagedFields: managedFields()},
		Spec:       appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: spec}},
	}
}

// node lists the 50 images that are most of a real one's size.
func (f *Fleet) node(i int) corev1.Node {
	node := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName(i)},
		Status: corev1.NodeStatus{
			Allocatable: fixture.Size("8/ 7Gi/").Requirements().Requests,
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: NodeName(i)}},
			NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: "v1.37.2", OperatingSystem: "linux"},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	if f.Troubles[i] == Windows {
		node.Status.NodeInfo.OperatingSystem = "windows"
	}
	for image := range 50 {
		name := fmt.Sprint("registry.example.com/team/service-", image)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("0", 64), name + ":v1.2.3"}})
	}
	return node
}
