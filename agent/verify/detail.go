package verify

// Detail is a code for what exactly was seen. A plain mismatch has none.
type Detail string

// Why something could not be checked.
const (
	LayerUnreadable    Detail = "LayerUnreadable"
	FileUnreadable     Detail = "FileUnreadable"
	NoCPUController    Detail = "NoCPUController"
	NoMemoryController Detail = "NoMemoryController"
	NoPodFound         Detail = "NoPodFound"
	NoPodCgroups       Detail = "NoPodCgroups"
	KubeletIsNewer     Detail = "KubeletIsNewer"
	MayBeClaimed       Detail = "MayBeClaimed"
	PodNotFound        Detail = "PodNotFound"
	ContainerNotFound  Detail = "ContainerNotFound"
	NotYetNoticed      Detail = "NotYetNoticed"
	MayBeOrphan        Detail = "MayBeOrphan"
	HasDRAClaim        Detail = "HasDRAClaim"
	Sandboxed          Detail = "Sandboxed"
	AllocationNotShown Detail = "AllocationNotShown"
	NotYetApplied      Detail = "NotYetApplied"
	Idle               Detail = "Idle"
	QuotaHasSharedCPUs Detail = "QuotaHasSharedCPUs"
	QuotaMayBeOff      Detail = "QuotaMayBeOff"
	RecordMayBeOld     Detail = "RecordMayBeOld"
	OwnerUnknown       Detail = "OwnerUnknown"
	CgroupsUnreadable  Detail = "CgroupsUnreadable"
	APIUnreadable      Detail = "APIUnreadable"
	PodFinished        Detail = "PodFinished"
	PodGone            Detail = "PodGone"
	ContainerDown      Detail = "ContainerDown"
)

// What was done on purpose.
const (
	Rounding          Detail = "Rounding"
	QuotaOff          Detail = "QuotaOff"
	QuotaLiftedByCRIO Detail = "QuotaLiftedByCRIO"
	HasExclusiveCPUs  Detail = "HasExclusiveCPUs"
)

// Where a resize stands.
const (
	Deferred   Detail = "Deferred"
	FitsNow    Detail = "FitsNow"
	Preempting Detail = "Preempting"
	Infeasible Detail = "Infeasible"
	SpecUnseen Detail = "SpecUnseen"
	Applying   Detail = "Applying"
	Retrying   Detail = "Retrying"
	Failing    Detail = "Failing"
)

// What is wrong with a cgroup.
const (
	InLastRun          Detail = "InLastRun"
	OfEarlierRequest   Detail = "OfEarlierRequest"
	Killed             Detail = "Killed"
	Outside            Detail = "Outside"
	SandboxOutside     Detail = "SandboxOutside"
	WrongCPUCount      Detail = "WrongCPUCount"
	TakesExclusiveCPUs Detail = "TakesExclusiveCPUs"
	TooFewCPUs         Detail = "TooFewCPUs"
	BelowAllocatable   Detail = "BelowAllocatable"
	BelowRequests      Detail = "BelowRequests"
	BelowUnrequested   Detail = "BelowUnrequested"
	BelowSwap          Detail = "BelowSwap"
	WrongShare         Detail = "WrongShare"
)

// What runs although it should not, and what is only worth knowing.
const (
	AfterFinish     Detail = "AfterFinish"
	AfterDeadline   Detail = "AfterDeadline"
	HasNoPod        Detail = "HasNoPod"
	MayBeStopping   Detail = "MayBeStopping"
	EndedRun        Detail = "EndedRun"
	UnknownRun      Detail = "UnknownRun"
	Stray           Detail = "Stray"
	KilledAtLimit   Detail = "KilledAtLimit"
	ComesBackLarger Detail = "ComesBackLarger"
	SmallVolume     Detail = "SmallVolume"
)
