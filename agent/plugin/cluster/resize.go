package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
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

// TryCreate returns a new pod as the API server would store it, and stores nothing.
func (c *Cluster) TryCreate(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	return c.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: fieldManager})
}

// ServerVersion returns the API server's version, such as v1.37.2.
func (c *Cluster) ServerVersion(ctx context.Context) (string, error) {
	body, err := c.client.CoreV1().RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return "", fmt.Errorf("the API server's version: %w", err)
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	return info.GitVersion, err
}
