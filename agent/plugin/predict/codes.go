package predict

// Why a resize is refused, infeasible, deferred or blocked, or evicts.
const (
	ByTheAPI           Code = "ByTheAPI"
	StaticCPUPolicy    Code = "StaticCPUPolicy"
	StaticMemoryPolicy Code = "StaticMemoryPolicy"
	HasSwap            Code = "HasSwap"
	AboveAllocatable   Code = "AboveAllocatable"
	NodeLacksRoom      Code = "NodeLacksRoom"
	NodePressure       Code = "NodePressure"
	NodeNotReady       Code = "NodeNotReady"
	AffinityUnmet      Code = "AffinityUnmet"
	UntoleratedTaint   Code = "UntoleratedTaint"
	UsageAboveLimit    Code = "UsageAboveLimit"
)

// What could not be seen.
const (
	NotTried      Code = "NotTried"
	NotRunning    Code = "NotRunning"
	NodeUnseen    Code = "NodeUnseen"
	RoomUnseen    Code = "RoomUnseen"
	MayEvict      Code = "MayEvict"
	PolicyUnseen  Code = "PolicyUnseen"
	UsageUnseen   Code = "UsageUnseen"
	UsageTooClose Code = "UsageTooClose"
)

// The faults. They are named as the causes are that the agent would give afterwards.
const (
	ResizedWhileDown   Code = "ResizedWhileDown"
	StaleMemoryHigh    Code = "StaleMemoryHigh"
	StalePodProtection Code = "StalePodProtection"
	HugePagesReset     Code = "HugePagesReset"
	BurstAboveQuota    Code = "BurstAboveQuota"
)

// The leftovers.
const (
	StaleVariable    Code = "StaleVariable"
	FixedSize        Code = "FixedSize"
	VolumeNotResized Code = "VolumeNotResized"
	TemplateDiffers  Code = "TemplateDiffers"
	ManagedByVPA     Code = "ManagedByVPA"
	RestartsTooSmall Code = "RestartsTooSmall"
)
