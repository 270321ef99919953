package emulated

import (
	"fmt"
	"strings"
)

// Profile is a kind of node. The zero value of each field is the newest release, or kubelet's default.
type Profile struct {
	Name string
	// Scenarios is a pattern for the tests that the matrix runs on it. The default is Shapes.
	Scenarios string
	// OldKubernetes is 1.34.3, which has the crash-loop bug.
	OldKubernetes bool
	// OldContainerd is Debian's 1.7.
	OldContainerd bool
	// OCIRuntime is the path of Debian's runc 1.1 or crun.
	OCIRuntime string
	Cgroupfs   bool
	CgroupV1   bool
	Swap       bool
	CPUs       int
	// Kubelet is more lines of KubeletConfiguration.
	Kubelet string
}

// Profiles returns the matrix of nodes. The first is the default.
func Profiles() []Profile {
	return []Profile{
		{Name: "default", Scenarios: "Shapes|CrashLoop|TooBig|Faults"},
		{Name: "old", Scenarios: "Shapes|CrashLoop|TooBig", OldKubernetes: true, OldContainerd: true, OCIRuntime: "/usr/sbin/runc"},
		{Name: "static-cpu", Scenarios: "Shapes|NRI", CPUs: 2, Kubelet: "cpuManagerPolicy: static\nkubeReserved: {cpu: 100m}"},
		{
			Name: "crun-qos-swap", OCIRuntime: "/usr/bin/crun", Swap: true,
			Kubelet: "featureGates: {MemoryQoS: true}\nmemoryReservationPolicy: TieredReservation\nmemoryThrottlingFactor: 0.9\nmemorySwap: {swapBehavior: LimitedSwap}",
		},
		{Name: "no-quota", Kubelet: "cpuCFSQuota: false"},
		{Name: "cgroupfs-period", Cgroupfs: true, Kubelet: "featureGates: {CustomCPUCFSQuotaPeriod: true}\ncpuCFSQuotaPeriod: 30ms"},
		{Name: "cgroup-v1", Scenarios: "CgroupV1", CgroupV1: true, Cgroupfs: true, Kubelet: "failCgroupV1: false"},
	}
}

// ProfileNamed returns one of Profiles.
func ProfileNamed(name string) (Profile, error) {
	var names []string
	for _, profile := range Profiles() {
		if profile.Name == name {
			return profile, nil
		}
		names = append(names, profile.Name)
	}
	return Profile{}, fmt.Errorf("no profile is named %q; there are %s", name, strings.Join(names, ", "))
}
