package report

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Effective returns the Actual of a pod or of one of its containers, as it is shown to people. kubelet limits all pods
// together to about the node's memory, and that is no limit of one of them unless a finding says that it is too low.
func (p *Pod) Effective(layers Layers, findings []Finding) actuals.Resources {
	effective := layers.Actual
	isNodesLimit := p.Kernel.Limits.Memory.IsUnlimited() && effective.Limits.Memory == p.Actual.Limits.Memory && effective.Limits.Memory != layers.Kernel.Limits.Memory
	isTooLow := slices.ContainsFunc(findings, func(finding Finding) bool {
		isMemory := finding.Field == MemoryLimit || finding.Field == MemoryHigh
		return isMemory && finding.IsAlarm() && finding.IsShortfall() && (finding.UID == "" || (finding.UID == p.UID && finding.Field == MemoryHigh))
	})
	if isNodesLimit && !isTooLow {
		effective.Limits.Memory = actuals.Unlimited[actuals.Bytes]()
	}
	return effective
}
