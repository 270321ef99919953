// Package kubelet is the arithmetic by which kubelet, the runtimes and the kernel turn a Pod into cgroup files.
//
// Everything is computed forwards from the allocation and compared exactly: a tolerance would hide real faults.
package kubelet

import (
	"math"
	"sort"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

const (
	// MinShares is what a container or pod with no CPU request gets.
	MinShares cri.Shares = 2

	maxShares    cri.Shares         = 262144
	sharesPerCPU                    = 1024
	milliPerCPU                     = 1000
	maxRequest   actuals.Millicores = 256_000
	minWeight    cgroup.Weight      = 1
	maxWeight    cgroup.Weight      = 10_000
)

// Shares converts a CPU request as MilliCPUToShares does, in every version.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/helpers_linux.go
func Shares(request actuals.Millicores) cri.Shares {
	return max(cri.Shares(min(request, maxRequest))*sharesPerCPU/milliPerCPU, MinShares)
}

// Request converts shares back, as kubelet does for container status.
func Request(shares cri.Shares) actuals.Millicores {
	return actuals.Millicores((min(shares, maxShares)*milliPerCPU + sharesPerCPU - 1) / sharesPerCPU)
}

// WeightRule is a way to turn shares into cpu.weight.
type WeightRule string

const (
	// Linear is kubelet's rule for pod cgroups, and was runc's before 1.3.2 and crun's before 1.23.
	// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/cgroup_manager_linux.go
	Linear WeightRule = "linear"
	// Quadratic is the rule of later runtimes. It maps one CPU to the kernel's default weight of 100.
	// https://github.com/opencontainers/cgroups/blob/v0.1.2/utils.go
	Quadratic WeightRule = "quadratic"
)

// Other returns the rule that r is not.
func (r WeightRule) Other() WeightRule {
	if r == Linear {
		return Quadratic
	}
	return Linear
}

// Weight applies the rule.
func (r WeightRule) Weight(shares cri.Shares) cgroup.Weight {
	switch {
	case shares <= MinShares:
		return minWeight
	case shares >= maxShares:
		return maxWeight
	case r == Linear:
		return minWeight + cgroup.Weight(shares-MinShares)*(maxWeight-minWeight)/cgroup.Weight(maxShares-MinShares)
	}
	l := math.Log2(float64(shares))
	return cgroup.Weight(math.Ceil(math.Pow(10, (l*l+125*l)/612-7.0/34)))
}

// Requests returns the lowest and highest CPU request that give a weight. For a weight that the rule skips,
// both are the highest request that gives less.
func (r WeightRule) Requests(weight cgroup.Weight) (lowest, highest actuals.Millicores) {
	firstWith := func(atLeast cgroup.Weight) actuals.Millicores {
		return actuals.Millicores(sort.Search(int(maxRequest)+1, func(request int) bool {
			return r.Weight(Shares(actuals.Millicores(request))) >= atLeast
		}))
	}
	highest = max(firstWith(weight+1)-1, 0)
	return min(firstWith(weight), highest), highest
}

// KeepsPodWeight reports whether a resize to request leaves a pod's weight as it is. kubelet reads the weight
// back as shares and writes nothing if they equal the new ones, though these may give a weight one lower.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/cgroup_v2_manager_linux.go
func KeepsPodWeight(weight cgroup.Weight, request actuals.Millicores) bool {
	readBack := MinShares + cri.Shares(weight-minWeight)*(maxShares-MinShares)/cri.Shares(maxWeight-minWeight)
	return readBack == Shares(request)
}
