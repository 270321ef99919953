package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// NewestMinor is the newest release of Kubernetes whose source the table of behaviours was checked against.
const NewestMinor = 38

// Behaviour is something that only some kubelets do.
type Behaviour int

// The behaviours.
const (
	// LiftsQuotaOfExclusiveCPUs is to set no CPU quota on a container with exclusive CPUs.
	LiftsQuotaOfExclusiveCPUs Behaviour = iota
	// CapsPodByRunningSum is to give pods Size.PodLimitsBefore137.
	CapsPodByRunningSum
	// WritesSystemdQuota is to write a pod's quota as systemd stores it. An earlier kubelet writes the exact quota, which
	// systemd may then replace.
	WritesSystemdQuota
	// RefusesAboveAllocatable is to call a resize Infeasible if the whole node is too small. Later, the API server refuses it.
	RefusesAboveAllocatable
	// RefusesAllUnderStaticPolicy is to call any resize of a Guaranteed pod Infeasible under either static manager policy.
	// Later, only that of the policy's own resource is.
	RefusesAllUnderStaticPolicy
	// ResizesInitContainers is to let an init container be resized.
	ResizesInitContainers
	// ResizesPodLevel is to let a pod that has pod-level resources be resized at all.
	ResizesPodLevel
	// HasTieredReservation is to offer the memoryReservationPolicy of that name.
	HasTieredReservation
	// HasSoftAndHardReservation is to offer the policies that put every request in memory.low, or in memory.min.
	HasSoftAndHardReservation
	// ResizesMemoryVolumes is to let a memory-backed emptyDir follow the pod's limit.
	ResizesMemoryVolumes
	// SchedulerPreempts says that the scheduler evicts pods of lower priority for a deferred resize, and that kubelet
	// itself evicts none. The Node's spec.podPreemptionPolicy can turn it off.
	SchedulerPreempts
	// LimitsPodSwap is to give a pod with pod-level resources a swap limit, which its containers with no request share.
	LimitsPodSwap
	// AddsClaimedResources is to add CPU and memory from DRA claims, as status.extraNodeAllocatableResources lists them.
	AddsClaimedResources

	// CrashLoopBug is to leave the pod's cgroup as it is on starting a container that was resized while it did not run.
	CrashLoopBug
	// MemoryRequestBug is to write a pod's memory.low, memory.min and memory.high only when its memory limit moves.
	MemoryRequestBug
	// HugePagesBug is to set a pod's huge page limits to 0 in a resize.
	HugePagesBug
)

// releases says which kubelets have a behaviour.
type releases struct {
	// first and last are minor releases. Zero leaves that end open.
	first, last uint
	// lastPatch has, for a minor release that got a fix, the last patch that is known to lack it.
	lastPatch map[uint]uint
	// declaredAs is the name in the Node's status.declaredFeatures, which comes before the version.
	declaredAs string
	// ifUnknown is the answer for a kubelet whose version is not known. It is the one that raises no alarm.
	ifUnknown bool
}

// behaviours is the one table of what depends on kubelet's version. CONTRIBUTING.md says how to add a release.
var behaviours = map[Behaviour]releases{
	// https://github.com/kubernetes/kubernetes/blob/v1.33.0/pkg/kubelet/kuberuntime/kuberuntime_container_linux.go
	LiftsQuotaOfExclusiveCPUs: {first: 33},
	// https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/cm/helpers_linux.go#L127
	CapsPodByRunningSum: {last: 36},
	// https://github.com/opencontainers/cgroups/blob/v0.0.3/systemd/common.go
	WritesSystemdQuota: {first: 35},
	// https://github.com/kubernetes/kubernetes/blob/v1.35.0/pkg/kubelet/allocation/allocation_manager.go
	RefusesAboveAllocatable: {last: 35, ifUnknown: true},
	// See canResizePod in https://github.com/kubernetes/kubernetes/blob/v1.33.5/pkg/kubelet/kubelet.go
	RefusesAllUnderStaticPolicy: {last: 33},
	// https://github.com/kubernetes/kubernetes/blob/v1.36.8/pkg/features/kube_features.go
	ResizesInitContainers: {first: 36, declaredAs: "InPlacePodVerticalScalingInitContainers", ifUnknown: true},
	// See ValidatePodResize in https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/apis/core/validation/validation.go
	ResizesPodLevel: {first: 36, declaredAs: "InPlacePodLevelResourcesVerticalScaling"},
	// https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/kubelet/cm/helpers_linux.go
	HasTieredReservation: {first: 36, ifUnknown: true},
	// https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/kubelet/cm/helpers_linux.go
	HasSoftAndHardReservation: {first: 38},
	// https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/kubelet/kuberuntime/kuberuntime_manager.go#L1074
	ResizesMemoryVolumes: {first: 38, declaredAs: "InPlacePodVerticalScalingMemoryBackedVolumes"},
	// https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/kubelet/preemption/preemption.go#L77
	SchedulerPreempts: {first: 38},
	// https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/kubelet/cm/helpers_linux.go#L92
	LimitsPodSwap: {first: 38, ifUnknown: true},
	// https://github.com/kubernetes/component-helpers/blob/v0.38.0-rc.0/nodedeclaredfeatures/features/dranodeallocatableresources/feature.go
	AddsClaimedResources: {first: 38, declaredAs: "DRAExtraNodeAllocatableResources"},

	// The source of 1.33.13, 1.34.4, 1.35.4 and 1.36.3 lacks the fix, which is startingResizedContainer. That of 1.35.11,
	// 1.36.7 and 1.37.2 has it. The patches in between are not blamed. https://github.com/kubernetes/kubernetes/issues/138760
	CrashLoopBug: {first: 33, last: 36, lastPatch: map[uint]uint{35: 4, 36: 3}},
	// See setPodCgroupConfig in https://github.com/kubernetes/kubernetes/blob/v1.38.0-rc.0/pkg/kubelet/kuberuntime/kuberuntime_manager.go
	MemoryRequestBug: {last: 37, ifUnknown: true},
	// https://github.com/kubernetes/kubernetes/issues/141991
	HugePagesBug: {last: 37, ifUnknown: true},
}

// Version is what a Node says about its kubelet. The zero Version is not known.
type Version struct {
	text         string
	minor, patch uint
	declared     []string
}

// VersionOf reads a Node, which may be nil.
func VersionOf(node *corev1.Node) Version {
	if node == nil {
		return Version{}
	}
	v := ParseVersion(node.Status.NodeInfo.KubeletVersion)
	v.declared = node.Status.DeclaredFeatures
	return v
}

// ParseVersion is for a caller that has a version such as v1.37.2, and no Node.
func ParseVersion(text string) Version {
	v := Version{text: text}
	if parsed, err := version.ParseGeneric(v.text); err == nil {
		v.minor = parsed.Minor()
		v.patch = parsed.Patch()
	}
	return v
}

// String returns the version as the Node has it, such as v1.37.2, or "".
func (v Version) String() string { return v.text }

// IsKnown reports whether the Node gave a version.
func (v Version) IsKnown() bool { return v.minor > 0 }

// IsNewerThanTable reports whether this kubelet may follow rules that Actuary does not know.
func (v Version) IsNewerThanTable() bool { return v.minor > NewestMinor }

// Has reports whether the kubelet has a behaviour. One that is newer than the table is taken to act as the newest does.
func (v Version) Has(behaviour Behaviour) bool {
	row := behaviours[behaviour]
	// A feature leaves the Node's list some releases after it can no longer be turned off.
	wouldDeclareIt := row.declaredAs != "" && len(v.declared) > 0 && !v.IsNewerThanTable()
	lastPatch, wasFixed := row.lastPatch[v.minor]
	switch {
	case slices.Contains(v.declared, row.declaredAs):
		return true
	case wouldDeclareIt:
		return false
	case !v.IsKnown():
		return row.ifUnknown
	case wasFixed:
		return v.patch <= lastPatch
	default:
		return v.minor >= row.first && (row.last == 0 || v.minor <= row.last)
	}
}
