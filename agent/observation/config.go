package observation

// KubeletConfig is what kubelet's configuration says about CPU quotas. Without the runtime's records, nothing else
// tells a quota that kubelet left out from one that was removed. The zero KubeletConfig says nothing.
type KubeletConfig struct {
	// SetsNoQuotas is cpuCFSQuota: false.
	SetsNoQuotas bool
	// SharesAllCPUs is cpuManagerPolicy: none, under which no container has exclusive CPUs.
	SharesAllCPUs bool
}
