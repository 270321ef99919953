package kubelet

// Code is a stable name for what lies behind a finding or a prediction. docs/reasons.md lists each.
//
// This file has the codes that both can have, so that `resize` predicts by the name that the agent gives afterwards.
type Code string

// Why kubelet does not make a resize.
const (
	NodeLacksRoom       Code = "NodeLacksRoom"
	NodeUnderPressure   Code = "NodeUnderPressure"
	NodeShuttingDown    Code = "NodeShuttingDown"
	NodeNoLongerMatches Code = "NodeNoLongerMatches"
	StaticManagerPolicy Code = "StaticManagerPolicy"
	ContainerHasSwap    Code = "ContainerHasSwap"
	ResizeUnsupported   Code = "ResizeUnsupported"
	UsageAboveLimit     Code = "UsageAboveLimit"
	UsageNotMeasured    Code = "UsageNotMeasured"
	BurstAboveQuota     Code = "BurstAboveQuota"
	RuntimeCannotResize Code = "RuntimeCannotResize"
	RuntimeRefused      Code = "RuntimeRefused"
	// SchedulerPreempting says that the scheduler makes room by evicting pods of lower priority.
	SchedulerPreempting Code = "SchedulerPreempting"
)

// What a resize leaves wrong.
const (
	CrashLoopResize       Code = "CrashLoopResize"
	StaleMemoryHigh       Code = "StaleMemoryHigh"
	StalePodProtection    Code = "StalePodProtection"
	HugePagesReset        Code = "HugePagesReset"
	VolumeSizedAtCreation Code = "VolumeSizedAtCreation"
)
