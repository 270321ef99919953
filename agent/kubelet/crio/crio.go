// Package crio is what CRI-O changes on purpose when a pod's annotations ask it to.
//
// CRI-O honours each annotation only if its configuration allows it, so kubelet's own value stays right too.
package crio

import (
	"cmp"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cri"
)

const (
	quotaKey    = "cpu-quota.crio.io"
	sharedKey   = "cpu-shared.crio.io"
	workloadKey = "resources.workload.openshift.io"
)

// Name is what CRI-O calls itself.
const Name = "cri-o"

// IsAnnotation reports whether a pod's annotation is one that this package reads. Each can end in /CONTAINER.
func IsAnnotation(key string) bool {
	name, _, _ := strings.Cut(key, "/")
	return name == quotaKey || name == sharedKey || name == workloadKey
}

// Runs reports whether CRI-O runs a container.
func Runs(status corev1.ContainerStatus) bool {
	return strings.HasPrefix(status.ContainerID, Name+"://")
}

// Changes is what the annotations ask for one container. The zero Changes is none.
type Changes struct {
	// NoQuota lifts the CPU quota of the container and of its pod, and leaves the runtime's record as it is.
	NoQuota bool
	// SharedCPUs adds CPUs to the container's exclusive ones, and raises both quotas to match.
	SharedCPUs bool
	// Shares and CPULimit replace kubelet's values, under OpenShift's workload partitioning. Zero is not set.
	Shares   cri.Shares
	CPULimit actuals.Millicores
}

// ChangesTo returns what a pod's annotations ask for one of its containers.
func ChangesTo(pod *corev1.Pod, container string) Changes {
	// https://github.com/cri-o/cri-o/blob/f954a17e505f8931e91004403b5f5eac71ab6085/pkg/config/workloads.go
	var workload struct {
		Shares   cri.Shares `json:"cpushares"`
		CPULimit int64      `json:"cpulimit"`
	}
	// CRI-O refuses to start a container whose annotation does not parse.
	_ = json.Unmarshal([]byte(pod.Annotations[workloadKey+"/"+container]), &workload)
	changes := Changes{Shares: max(workload.Shares, 0), CPULimit: actuals.Millicores(max(workload.CPULimit, 0))}

	// These hooks skip every pod that is not Guaranteed.
	// https://github.com/cri-o/cri-o/blob/f954a17e505f8931e91004403b5f5eac71ab6085/internal/runtimehandlerhooks/high_performance_hooks_linux.go
	if pod.Status.QOSClass == corev1.PodQOSGuaranteed {
		quota := cmp.Or(pod.Annotations[quotaKey+"/"+container], pod.Annotations[quotaKey])
		changes.NoQuota = quota == "disable" || quota == "true"
		changes.SharedCPUs = pod.Annotations[sharedKey+"/"+container] == "enable"
	}
	return changes
}
