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

// HasCrashLoopBug reports whether the kubelet leaves the pod's cgroup as it is when a container is resized while it
// is down. 1.33.5, 1.34.3 and 1.36.2 do, and 1.37.2 does not.
// https://github.com/kubernetes/kubernetes/issues/138760
func (m Minor) HasCrashLoopBug() bool { return m >= 33 && m < 37 }

// ResizesInitContainers reports whether the kubelet may let an init container be resized, as 1.36 and later do.
func (m Minor) ResizesInitContainers() bool { return m == 0 || m >= 36 }

// HasTieredReservation reports whether the kubelet may have the memoryReservationPolicy of that name, as 1.36 and later do.
func (m Minor) HasTieredReservation() bool { return m == 0 || m >= 36 }

// LiftsQuotaOfExclusiveCPUs reports whether the kubelet is known to set no CPU quota on a container with exclusive CPUs,
// as 1.33 and later do.
func (m Minor) LiftsQuotaOfExclusiveCPUs() bool { return m >= 33 }
