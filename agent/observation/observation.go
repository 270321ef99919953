// Package observation has the types of what was read of a node.
package observation

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// Reading is one reading of every layer of a node.
type Reading struct {
	NodeName string
	At       time.Time
	PageSize actuals.Bytes

	// Node and Cgroups are nil where they could not be read.
	Node    *corev1.Node
	Cgroups *cgroup.Tree
	Runtime cri.Version
	// Kubelet is zero unless the reading was made through kubelet.
	Kubelet KubeletConfig
	// NoticesWithin is how long a new cgroup can be missing from Cgroups. It is zero where the kernel's own files were read.
	NoticesWithin time.Duration
	// Pods has every pod that any layer knows, ordered by namespace and name. A pod that has not changed keeps its
	// pointer from one observation to the next.
	Pods []*PodLayers
	// IsFull says that every cgroup was read for this observation, and none is from an earlier one.
	IsFull bool
	// LimitWrites has the writes to the pods' memory.max since the last reading, where the cgroups are watched.
	LimitWrites []cgroup.LimitWrite
	// Errors says why a layer could not be read, in whole or in part.
	Errors map[actuals.Layer]error
}

// PodLayers is what each layer has for one pod. It is never changed once it is made.
type PodLayers struct {
	// KubeletUID names the pod's cgroup and sandbox. For a static pod it is not the UID of the mirror.
	KubeletUID string
	// Each of these is nil if its layer does not have the pod, or could not be read.
	Object  *corev1.Pod
	Cgroup  *cgroup.PodGroups
	Runtime *Records
}

// Records is what the container runtime has recorded for one pod.
type Records struct {
	Sandboxes  []cri.Sandbox
	Containers []cri.Container
	ReadAt     time.Time
	// IsStale says that the pod may have changed since, and the runtime has not answered again yet.
	IsStale bool
}

// PodRef names a pod. The zero PodRef stands for the node.
type PodRef struct {
	Namespace, Name string
	UID             types.UID
}

// Ref names the pod. Without a Pod object it goes by the sandbox, and without that the name is empty.
func (l *PodLayers) Ref() PodRef {
	if l.Object != nil {
		return PodRef{Namespace: l.Object.Namespace, Name: l.Object.Name, UID: l.Object.UID}
	}
	sandbox, _ := l.Sandbox()
	return PodRef{Namespace: sandbox.Pod.Namespace, Name: sandbox.Pod.Name, UID: types.UID(l.KubeletUID)}
}

// RefOf names the pod that a finding is about.
func RefOf(finding *report.Finding) PodRef {
	return PodRef{Namespace: finding.Namespace, Name: finding.Pod, UID: finding.UID}
}

// Sandbox returns the pod's newest.
func (l *PodLayers) Sandbox() (cri.Sandbox, bool) {
	if l.Runtime == nil || len(l.Runtime.Sandboxes) == 0 {
		return cri.Sandbox{}, false
	}
	return slices.MaxFunc(l.Runtime.Sandboxes, func(a, b cri.Sandbox) int { return a.CreatedAt.Compare(b.CreatedAt) }), true
}

// Containers returns what the runtime lists for the pod.
func (l *PodLayers) Containers() []cri.Container {
	if l.Runtime == nil {
		return nil
	}
	return l.Runtime.Containers
}

// HasCurrentRecords reports whether the runtime has described the pod since it last changed.
func (l *PodLayers) HasCurrentRecords() bool { return l.Runtime != nil && !l.Runtime.IsStale }

// Usage returns what the pod's cgroup or a container's has used, and reports false if that was not measured.
func (l *PodLayers) Usage(path string) (cgroup.Usage, bool) {
	if l.Cgroup == nil {
		return cgroup.Usage{}, false
	}
	usage, wasMeasured := l.Cgroup.Usage[path]
	return usage, wasMeasured
}

// HasProcesses reports whether anything runs in the pod's cgroup. Where cgroup.events is missing, the runtime says.
func (l *PodLayers) HasProcesses() bool {
	switch {
	case l.Cgroup == nil:
		return false
	case l.Cgroup.Occupancy == cgroup.OccupancyUnknown:
		return slices.ContainsFunc(l.Containers(), func(c cri.Container) bool { return c.State == cri.Running })
	default:
		return l.Cgroup.Occupancy == cgroup.Populated
	}
}

// GroupByPod puts the layers of each pod together. The two maps are keyed by the UID that kubelet knows.
func GroupByPod(objects []*corev1.Pod, cgroups map[string]*cgroup.PodGroups, runtime map[string]*Records) []*PodLayers {
	pods := make([]*PodLayers, 0, len(objects))
	added := make(map[string]bool, len(objects))
	add := func(uid string, object *corev1.Pod) {
		added[uid] = true
		pods = append(pods, &PodLayers{KubeletUID: uid, Object: object, Cgroup: cgroups[uid], Runtime: runtime[uid]})
	}
	// Whoever creates a Pod can choose the UID in its mirror annotation, so two Pods can claim one. Both are kept.
	for _, object := range objects {
		add(kubelet.UID(object), object)
	}
	for uid := range cgroups {
		if !added[uid] {
			add(uid, nil)
		}
	}
	for uid := range runtime {
		if !added[uid] {
			add(uid, nil)
		}
	}
	slices.SortFunc(pods, ComparePods)
	return pods
}

// ComparePods gives the order of Reading.Pods.
func ComparePods(a, b *PodLayers) int {
	first := a.Ref()
	second := b.Ref()
	return cmp.Or(cmp.Compare(first.Namespace, second.Namespace), cmp.Compare(first.Name, second.Name), cmp.Compare(first.UID, second.UID))
}

// ErrForeignRuntime means that the runtime that answered is not the one that kubelet uses.
var ErrForeignRuntime = errors.New("it lists none of the node's running pods")

// HasForeignRuntime reports whether pods run, and the runtime that was read lists none of them.
func (o *Reading) HasForeignRuntime() bool {
	podsRun := false
	for _, pod := range o.Pods {
		if pod.Object != nil && pod.Runtime != nil {
			return false
		}
		if pod.Object != nil && pod.Object.Status.Phase == corev1.PodRunning && pod.HasProcesses() {
			podsRun = true
		}
	}
	return podsRun
}

// PermissionAdvice is what to do about a file or a socket that may not be read.
const PermissionAdvice = "run as root; if this is root already, SELinux or AppArmor denies it, and docs/install.md has the settings"

// MayBeStatic reports whether kubelet got the pod from a file or a URL.
func (l *PodLayers) MayBeStatic() bool {
	if sandbox, known := l.Sandbox(); known {
		return sandbox.IsStatic()
	}
	// kubelet makes a static pod's UID from a hash, so it lacks the dashes of the API server's.
	return !strings.Contains(l.KubeletUID, "-")
}
