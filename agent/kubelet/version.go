package kubelet

import "k8s.io/apimachinery/pkg/util/version"

// Minor is the minor release of a kubelet: 37 for v1.37.2. It is 0 if that is not known.
type Minor uint

// MinorOf reads the version that a Node reports.
func MinorOf(kubeletVersion string) Minor {
	parsed, err := version.ParseGeneric(kubeletVersion)
	if err != nil {
		return 0
	}
	return Minor(parsed.Minor())
}

// CapsPodByRunningSum reports whether the kubelet is known to give pods Size.PodLimitsBefore137.
func (m Minor) CapsPodByRunningSum() bool { return m > 0 && m < 37 }

// HasCrashLoopBug reports whether a kubelet is known to leave the pod's cgroup as it is when it starts a container that
// was resized while it did not run. The source of 1.33.13, 1.34.4, 1.35.4 and 1.36.3 lacks the fix, which is
// startingResizedContainer. That of 1.35.11, 1.36.7 and 1.37.2 has it. The patches in between are not blamed.
// https://github.com/kubernetes/kubernetes/issues/138760
func HasCrashLoopBug(kubeletVersion string) bool {
	parsed, err := version.ParseGeneric(kubeletVersion)
	if err != nil {
		return false
	}
	switch parsed.Minor() {
	case 33, 34:
		return true
	case 35:
		return parsed.Patch() <= 4
	case 36:
		return parsed.Patch() <= 3
	default:
		return false
	}
}

// ResizesInitContainers reports whether the kubelet may let an init container be resized, as 1.36 and later do.
func (m Minor) ResizesInitContainers() bool { return m == 0 || m >= 36 }

// HasTieredReservation reports whether the kubelet may have the memoryReservationPolicy of that name, as 1.36 and later do.
func (m Minor) HasTieredReservation() bool { return m == 0 || m >= 36 }

// LiftsQuotaOfExclusiveCPUs reports whether the kubelet is known to set no CPU quota on a container with exclusive CPUs,
// as 1.33 and later do.
func (m Minor) LiftsQuotaOfExclusiveCPUs() bool { return m >= 33 }
