package emulated

import (
	"fmt"
	"strings"
)

// Profile is a kind of node. The zero value of each field is the release that test/tools pins under the program's own name, or
// kubelet's default.
type Profile struct {
	Name string
	// Scenarios is a pattern for the tests that the matrix runs on it. The default is Shapes.
	Scenarios string
	// CondaKubernetes is a release that conda-forge has, for kubelet and the control plane.
	CondaKubernetes string
	// KubeletTool names a pinned kubelet of another release than the control plane's.
	KubeletTool string
	// BuiltKubernetes is another release that test/tools pins, for kubelet and the control plane.
	BuiltKubernetes string
	// RuncTool names another pinned runc.
	RuncTool string
	// OldContainerd is Debian's 1.7.
	OldContainerd bool
	// OCIRuntime is the path of Debian's runc 1.1 or crun.
	OCIRuntime string
	Cgroupfs   bool
	CgroupV1   bool
	Swap       bool
	CPUs       int
	// HugePages is how many pages of 2 MiB the node has.
	HugePages int
	// Kubelet is more lines of KubeletConfiguration.
	Kubelet string
}

const (
	debianRunc = "/usr/sbin/runc"
	debianCrun = "/usr/bin/crun"

	memoryQoS = "featureGates: {MemoryQoS: true}\nmemoryReservationPolicy: TieredReservation\nmemoryThrottlingFactor: 0.9"
)

// Profiles returns the matrix of nodes. The first is the default.
func Profiles() []Profile {
	return []Profile{
		{Name: "default", Scenarios: "Shapes|CrashLoop|TooBig|Faults|OddButHealthy|HardToSee|Predictions|WithoutAgent|ThrottledOrStarved|Shares|Kills"},
		{Name: "old", Scenarios: "Shapes|CrashLoop|TooBig|PodRulesBefore137|ResizeDuringInit|Walk|Predictions|Editor|WithoutAgent", CondaKubernetes: "1.34.3", OldContainerd: true, OCIRuntime: debianRunc},
		{Name: "kubernetes-1.33", Scenarios: "Shapes|CrashLoop|TooBig", CondaKubernetes: "1.33.4"},
		{Name: "kubelet-1.36", Scenarios: "Shapes|CrashLoop|TooBig|PodRulesBefore137", KubeletTool: "kubelet-1.36"},
		{Name: "kubernetes-1.38", Scenarios: "Shapes|CrashLoop|TooBig|Faults|OddButHealthy|ResizeDuringInit|Predictions|Preemption.*|MemoryVolumeGrows|WithoutAgent", BuiltKubernetes: "1.38", RuncTool: "runc-1.6"},
		{
			Name: "kubernetes-1.38-swap", BuiltKubernetes: "1.38", RuncTool: "runc-1.6", Swap: true,
			Kubelet: "featureGates: {NodeMemoryReservationPolicy: true}\nmemoryReservationPolicy: Soft\n" +
				"memoryThrottlingFactor: 0.9\nmemorySwap: {swapBehavior: LimitedSwap}",
		},
		{Name: "static-cpu", Scenarios: "Shapes|NRI|Predictions", CPUs: 2, Kubelet: "cpuManagerPolicy: static\nkubeReserved: {cpu: 100m}"},
		{Name: "memory-qos", Scenarios: "Shapes|StaleSettings", HugePages: 32, Kubelet: memoryQoS},
		{Name: "crun", Scenarios: "Shapes|Faults|WithoutAgent", OCIRuntime: debianCrun},
		{Name: "crun-qos-swap", Scenarios: "Shapes|Predictions", OCIRuntime: debianCrun, Swap: true, Kubelet: memoryQoS + "\nmemorySwap: {swapBehavior: LimitedSwap}"},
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
