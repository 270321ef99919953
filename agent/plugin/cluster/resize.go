package cluster

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// fieldManager is who managedFields says has resized a pod.
const fieldManager = "kubectl-actuary"

// Resize gives a pod the sizes that wanted has, and returns it as the API server then has it. With dryRun nothing is
// stored. It fails with a conflict if the pod has been replaced, and for a real resize also if it has changed since it was read.
func (c *Cluster) Resize(ctx context.Context, wanted *corev1.Pod, dryRun bool) (*corev1.Pod, error) {
	options := metav1.PatchOptions{FieldManager: fieldManager}
	var patch resizePatch
	patch.Metadata.UID = wanted.UID
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	} else {
		patch.Metadata.ResourceVersion = wanted.ResourceVersion
	}
	patch.Spec.Containers = sizesOf(wanted.Spec.Containers)
	patch.Spec.InitContainers = sizesOf(wanted.Spec.InitContainers)
	patch.Spec.Resources = wanted.Spec.Resources
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return c.client.CoreV1().Pods(wanted.Namespace).Patch(ctx, wanted.Name, types.StrategicMergePatchType, body, options, "resize")
}

// resizePatch has only sizes, so that it keeps the fields of a later Kubernetes that this program does not know.
type resizePatch struct {
	Metadata struct {
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Containers     []containerSize              `json:"containers,omitempty"`
		InitContainers []containerSize              `json:"initContainers,omitempty"`
		Resources      *corev1.ResourceRequirements `json:"resources,omitempty"`
	} `json:"spec"`
}

type containerSize struct {
	Name      string                      `json:"name"`
	Resources corev1.ResourceRequirements `json:"resources"`
}

func sizesOf(containers []corev1.Container) []containerSize {
	var sizes []containerSize
	for container := range slices.Values(containers) {
		sizes = append(sizes, containerSize{Name: container.Name, Resources: container.Resources})
	}
	return sizes
}

// Evict asks for a pod to be evicted, which a PodDisruptionBudget may refuse for now.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	request := c.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	return request.MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// Siblings returns the pods that have the same controller as a pod, which must have one.
func (c *Cluster) Siblings(ctx context.Context, pod *corev1.Pod) ([]*corev1.Pod, error) {
	var siblings []*corev1.Pod
	controller := metav1.GetControllerOfNoCopy(pod)
	_, err := c.eachPod(ctx, scope{namespace: pod.Namespace}, func(other *corev1.Pod) error {
		if its := metav1.GetControllerOfNoCopy(other); its != nil && its.UID == controller.UID {
			siblings = append(siblings, other)
		}
		return nil
	})
	return siblings, err
}
