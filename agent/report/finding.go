package report

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Field is the setting that a finding is about.
type Field string

// The fields. Huge pages have the name of their resource, such as hugepages-2Mi.
const (
	CPURequest    Field = "cpu.request"
	CPULimit      Field = "cpu.limit"
	MemoryRequest Field = "memory.request"
	MemoryLimit   Field = "memory.limit"
	MemoryHigh    Field = "memory.high"
	MemorySwap    Field = "memory.swap"
	CPUSet        Field = "cpuset"
	// CgroupPlace is in no finding. A known writer of it puts processes in cgroups of its own choice.
	CgroupPlace Field = "cgroup"
)

// Finding is one difference between layers, or one thing that could not be checked.
type Finding struct {
	Reason   actuals.Reason   `json:"reason"`
	Severity actuals.Severity `json:"severity"`
	// Namespace, Pod and UID are empty in a finding about the node.
	Namespace string    `json:"namespace,omitempty"`
	Pod       string    `json:"pod,omitempty"`
	UID       types.UID `json:"uid,omitempty"`
	Container string    `json:"container,omitempty"`
	// Cgroup is the path of the cgroup that the finding is about, where that is neither a pod's nor a container's.
	Cgroup string `json:"cgroup,omitempty"`
	Field  Field  `json:"field,omitempty"`
	// Expected and Actual are Kubernetes quantities or "unlimited"; for a cpuset, lists of CPUs.
	Expected string `json:"expected,omitempty"`
	Actual   string `json:"actual,omitempty"`
	// Values has the same two with their units, for a program to compute with.
	Values Comparison `json:"values,omitzero"`
	// Disagrees is the first layer that departs from the one before it.
	Disagrees Stage `json:"disagrees,omitempty"`
	// ActualRange is set where a CPU request is known only from a weight. Actual is then its top.
	ActualRange *Range `json:"actualRange,omitempty"`
	// Layer is the layer that could not be read, in an Unverifiable finding.
	Layer actuals.Layer `json:"layer,omitempty"`
	// Since is when it began, where the node shows that, and otherwise when it was first seen.
	Since   time.Time `json:"since"`
	Message string    `json:"message"`
	// Cause is a stable CamelCase code, which docs/reasons.md lists. It is "Undetermined" unless the evidence shows one.
	Cause string `json:"cause,omitempty"`
	// Explanation words the cause, or says what is possible.
	Explanation string `json:"explanation,omitempty"`
	// Next is a stable CamelCase code for the next step, and Advice words it.
	Next   string `json:"next,omitempty"`
	Advice string `json:"advice,omitempty"`
	// Arithmetic leads from the allocation to what the cgroup file should hold, in a mismatch.
	Arithmetic string `json:"arithmetic,omitempty"`
	// KnownWriter names what the operator has declared to change this field. The finding is then only info.
	KnownWriter string `json:"knownWriter,omitempty"`
	// KnownWriterEntry is what the operator would add to knownWriters, if another agent does this on purpose.
	KnownWriterEntry string `json:"knownWriterEntry,omitempty"`
	// Flapping says that the value keeps changing. The finding then stays as it is until the value has settled.
	Flapping bool `json:"flapping,omitempty"`
	// Away says that a value which keeps changing is right just now.
	Away bool `json:"away,omitempty"`
	// Resize is set in the findings about a resize.
	Resize *Resize `json:"resize,omitempty"`
	// Evidence is from the cgroup of the container or pod, for findings above info.
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Key identifies a finding from one report to the next. It leaves out the values, so that one which flaps
// between two writers stays one finding.
type Key struct {
	Pod               types.UID
	Container, Cgroup string
	Field             Field
	Layer             actuals.Layer
	Reason            actuals.Reason
}

// Key returns the finding's key. Reasons that are stages or views of one fault share a key.
func (f *Finding) Key() Key {
	return Key{Pod: f.UID, Container: f.Container, Cgroup: f.Cgroup, Field: f.Field, Layer: f.Layer, Reason: f.Reason.Fault()}
}

// Class returns the class of the finding's reason.
func (f *Finding) Class() actuals.Class { return f.Reason.Class() }

// IsAlarm reports whether the finding is above info.
func (f *Finding) IsAlarm() bool { return f.Severity.Exceeds(actuals.Info) }

// IsWrongValue reports whether a cgroup holds a value that it should not. A wrong figure in status is not that, and
// nor is the limit of a run that has been killed.
func (f *Finding) IsWrongValue() bool {
	isAboutNow := f.Reason != actuals.StatusMismatch && f.Reason != actuals.KilledBelowLimit
	return f.Field != "" && isAboutNow && f.Class() == actuals.Mismatch
}

// IsShortfall reports whether the actual value is below the expected one.
func (f *Finding) IsShortfall() bool {
	return f.Values.Actual.CPU.Less(f.Values.Expected.CPU) || f.Values.Actual.Memory.Less(f.Values.Expected.Memory)
}

// Timestamp has the precision and zone of Kubernetes' own.
func Timestamp(at time.Time) time.Time { return at.UTC().Truncate(time.Second) }

// AsOf returns the finding as a report of some time has it.
func (f *Finding) AsOf(now time.Time) Finding {
	dated := *f
	dated.Since = Timestamp(f.Since)
	if f.Resize != nil {
		age := max(now.Sub(dated.Since), 0)
		dated.Resize = &Resize{AgeSeconds: int64(age / time.Second), VPAEvictsAt: Timestamp(f.Resize.VPAEvictsAt), VPAManaged: f.Resize.VPAManaged}
	}
	return dated
}

// CompareHarm orders findings worst first. Of two with one severity, the one that kills comes first.
func CompareHarm(a, b *Finding) int {
	harm := func(f *Finding) int {
		switch {
		case f.Severity == actuals.Critical && f.Field == MemoryLimit:
			return 4
		case f.Severity == actuals.Critical:
			return 3
		case f.IsAlarm():
			return 2
		case f.Class() == actuals.OverLimit:
			return 1
		default:
			return 0
		}
	}
	return cmp.Compare(harm(b), harm(a))
}

// Resize is the timing of an unfinished resize.
type Resize struct {
	// AgeSeconds counts from the finding's Since.
	AgeSeconds int64 `json:"ageSeconds"`
	// VPAEvictsAt is the earliest time at which VPA's InPlaceOrRecreate mode would evict the pod.
	VPAEvictsAt time.Time `json:"vpaEvictsAt"`
	// VPAManaged says that VPA has marked the pod as one that it manages. VPAEvictsAt means nothing otherwise.
	VPAManaged bool `json:"vpaManaged,omitempty"`
}

// Range is the CPU requests that give one weight.
type Range struct {
	Min actuals.Millicores `json:"min"`
	Max actuals.Millicores `json:"max"`
}

// Evidence is what a cgroup has used and suffered since it was made.
type Evidence struct {
	MemoryUsage actuals.Bytes `json:"memoryUsage"`
	// FileCache is the part of MemoryUsage that the kernel can drop.
	FileCache actuals.Bytes `json:"fileCache"`
	// SharedMemory is the part of MemoryUsage in tmpfs and shared memory, which a restart does not free.
	SharedMemory actuals.Bytes `json:"sharedMemory,omitzero"`
	// OOMKills counts processes, of which one kill can take several. Container.OOMKills counts kills.
	OOMKills int64 `json:"oomKills"`
	// MemoryHighEvents counts the times that processes were throttled for going above memory.high.
	MemoryHighEvents int64 `json:"memoryHighEvents,omitempty"`
	// ThrottledPeriods counts the Periods in which the cgroup ran out of CPU quota.
	Periods          int64 `json:"periods"`
	ThrottledPeriods int64 `json:"throttledPeriods"`
	// CPU was read along with the rest, so its time is that of all. EarlierCPU is from some seconds before, where a
	// command has asked twice. A snapshot has both or neither.
	CPU        CPUReading `json:"cpu,omitzero"`
	EarlierCPU CPUReading `json:"earlierCPU,omitzero"`
}
