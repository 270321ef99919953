package predict

import "github.com/kube-actuary/actuary/agent/kubelet"

// These are the codes that only a prediction has. Those that the agent also gives afterwards are in package kubelet.

// Why a resize is refused or infeasible.
const (
	ByTheAPI         kubelet.Code = "ByTheAPI"
	AboveAllocatable kubelet.Code = "AboveAllocatable"
)

// What could not be seen.
const (
	NotTried      kubelet.Code = "NotTried"
	NotScheduled  kubelet.Code = "NotScheduled"
	NodeNotReady  kubelet.Code = "NodeNotReady"
	NodeUnseen    kubelet.Code = "NodeUnseen"
	RoomUnseen    kubelet.Code = "RoomUnseen"
	MayEvict      kubelet.Code = "MayEvict"
	PolicyUnseen  kubelet.Code = "PolicyUnseen"
	UsageUnseen   kubelet.Code = "UsageUnseen"
	UsageTooClose kubelet.Code = "UsageTooClose"
)

// The leftovers.
const (
	StaleVariable   kubelet.Code = "StaleVariable"
	FixedSize       kubelet.Code = "FixedSize"
	TemplateDiffers kubelet.Code = "TemplateDiffers"
	ManagedByVPA    kubelet.Code = "ManagedByVPA"
)
