package controller

import (
	"context"
	"fmt"
	"os"
	"path"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
)

const (
	// untilFile is where kubelet shows a placeholder its own annotation.
	untilFile = "/etc/placeholder/until"
	// longestLife also ends a placeholder whose container never starts, and so cannot end by itself.
	longestLife = 24 * time.Hour
	nobody      = 65534
)

func untilText(placeholder plan.Placeholder) string {
	return placeholder.Until.UTC().Format(time.RFC3339)
}

// placeholderUser is the controller's own user, as OpenShift admits only those of the namespace.
func placeholderUser() int64 {
	if own := os.Getuid(); own > 0 {
		return int64(own)
	}
	return nobody
}

// placeholderPod returns the Pod of a placeholder. The chart's admission policy admits no other shape.
//
// It has no priority class: kubelet evicts other pods only to admit one of critical priority.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/preemption/preemption.go
func placeholderPod(options Options, node *plan.Node, placeholder plan.Placeholder) *corev1.Pod {
	until := corev1.DownwardAPIVolumeFile{Path: path.Base(untilFile), FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + plan.UntilKey + "']"}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			// A Node's name can be too long to be part of a pod's.
			Name:        fmt.Sprintf("actuary-placeholder-%s-%d", node.UID, placeholder.Slot),
			Labels:      map[string]string{actuals.PlaceholderLabel: strconv.Itoa(placeholder.Slot)},
			Annotations: map[string]string{plan.UntilKey: untilText(placeholder), plan.SafeToEvictKey: "true"},
			// With this owner, Karpenter takes it for part of the node, and Kubernetes deletes it with the node.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName:                      node.Name,
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(longestLife.Seconds())),
			TerminationGracePeriodSeconds: new(int64(2)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			DNSPolicy:                     corev1.DNSDefault,
			Volumes: []corev1.Volume{{Name: "until", VolumeSource: corev1.VolumeSource{
				DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{until}},
			}}},
			Containers: []corev1.Container{{
				Name: "placeholder", Image: options.PlaceholderImage, ImagePullPolicy: corev1.PullIfNotPresent, Args: []string{"placeholder"},
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: placeholder.Size.CPU.Quantity(), corev1.ResourceMemory: placeholder.Size.Memory.Quantity(),
				}},
				VolumeMounts: []corev1.VolumeMount{{Name: "until", MountPath: path.Dir(untilFile), ReadOnly: true}},
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(placeholderUser()), RunAsNonRoot: new(true),
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
	for _, name := range options.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return pod
}

// RunPlaceholder is the program of a placeholder. It sleeps until the time in its annotation, which the controller keeps
// putting off. So a placeholder ends by itself without the controller, and is never replaced while it is needed.
func RunPlaceholder(ctx context.Context) error { return sleepUntilTimeIn(ctx, untilFile) }

func sleepUntilTimeIn(ctx context.Context, file string) error {
	for {
		text, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("this command runs only in a pod that the controller makes: %w", err)
		}
		until, err := time.Parse(time.RFC3339, string(text))
		if err != nil {
			return fmt.Errorf("the annotation %s: %w", plan.UntilKey, err)
		}
		left := time.Until(until)
		if left <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(left):
		}
	}
}
