package fakenode

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// FullNode is kubelet's default limit on pods. That many from TypicalPod have 250 containers.
const FullNode = 110

// TypicalPod returns the pod for the given slot of a node, with as much in it as a Deployment's has: about 15 KB.
// One in four has a memory limit that is rounded.
func TypicalPod(namespace, name string, slot int) *corev1.Pod {
	size := fixture.Size("100m/500m 64Mi/128Mi")
	if slot%4 == 0 {
		size = "100m/500m 64Mi/200M"
	}
	pod := fixture.Pod(name, size)
	pod.Namespace = namespace
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}}
	pod.Annotations = map[string]string{"example.com/config": strings.Repeat("x", 2<<10)}
	for _, key := range []string{"name", "instance", "version", "component", "part-of", "managed-by"} {
		pod.Labels["app.kubernetes.io/"+key] = name
	}
	pod.Spec.Containers = append(pod.Spec.Containers, fixture.Container("log", "10m/100m 16Mi/32Mi"))
	if slot%FullNode < 30 {
		pod.Spec.Containers = append(pod.Spec.Containers, fixture.Container("proxy", "50m/200m 32Mi/64Mi"))
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt(8080 + i)}}}
		for j := range 30 {
			c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_SETTING_", j), Value: strings.Repeat("v", 40)})
		}
	}
	return pod
}

// LargePod is TypicalPod with so many environment variables that it has about 400 KB, with its managedFields.
func LargePod(namespace, name string, slot int) *corev1.Pod {
	pod := TypicalPod(namespace, name, slot)
	app := &pod.Spec.Containers[0]
	for i := range 1400 {
		app.Env = append(app.Env, corev1.EnvVar{Name: fmt.Sprint("LARGE_SETTING_", i), Value: strings.Repeat("v", 190)})
	}
	return pod
}

// Fill runs typical pods.
func (n *Node) Fill(ctx context.Context, namespace string, count int) ([]*corev1.Pod, error) {
	pods := make([]*corev1.Pod, count)
	for slot := range pods {
		var err error
		if pods[slot], err = n.Run(ctx, TypicalPod(namespace, fmt.Sprint("web-", slot), slot)); err != nil {
			return nil, err
		}
	}
	return pods, nil
}
