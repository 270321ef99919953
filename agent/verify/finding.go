package verify

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify/reason"
)

// Finding is one difference between layers, or one thing that could not be checked. It is never changed once it is
// in a Report. Released turns it into text.
type Finding struct {
	Reason   actuals.Reason
	Severity actuals.Severity
	// Pod is zero in a finding about the node.
	Pod       observation.PodRef
	Container string
	// Cgroup is the path of the cgroup above the pods that a finding about the node concerns.
	Cgroup string
	Field  report.Field

	Expected, Actual report.Value
	// ActualRange is set where a CPU request is known only from a weight. Actual is then its top.
	ActualRange *report.Range
	// Disagrees is the first layer that departs from the one before it.
	Disagrees report.Stage
	// Unreadable is the layer that could not be read, in an Unverifiable finding.
	Unreadable actuals.Layer
	// Since is when it began, where the node shows that, and otherwise when it was first seen.
	Since time.Time

	// Summary says what the values cannot. A plain mismatch has none, and may have a Remark on its values.
	Summary, Remark string
	// Arithmetic leads from the allocation to what the cgroup file should hold.
	Arithmetic string
	Diagnosis
	// Evidence is from the cgroup of the container or pod, for findings above info.
	Evidence *report.Evidence
	// Eviction is set in the findings about a resize.
	Eviction *Eviction

	// KnownWriter names what the operator has declared to change this field. The finding is then only info.
	KnownWriter string
	// Flapping says that the value keeps changing. IsAway says that it is right just now, and is expected to go wrong again.
	Flapping, IsAway bool

	// Settling says how long the finding must last to be believed.
	Settling Settling
	// RestsOnRecord says that only a current record of the runtime can confirm the finding, or end it.
	RestsOnRecord bool
	// run is the container's ID and allocation when the finding was made.
	run containerRun
}

type containerRun struct {
	id        string
	allocated actuals.Resources
}

// Eviction is when VPA may give up on a resize.
type Eviction struct {
	Earliest   time.Time
	VPAManaged bool
}

// Settling is the kind of race that a finding may be.
type Settling int

// The kinds, from the shortest race to the longest.
const (
	// AtRest is for a pod that has not started, stopped or been resized in the last minute.
	AtRest Settling = iota
	// KubeletDone is for a pod that has, and whose status shows that kubelet has finished.
	KubeletDone
	// InFlux is for a pod that kubelet may still be working on.
	InFlux
	// CPUManager is for CPU sets, which kubelet brings up to date in a loop of its own.
	CPUManager
	// SlowExit is for a container that may have exited. A busy runtime can list it as running for long after that.
	SlowExit
)

// Key identifies a finding from one pass to the next. It leaves out the values, so that one which flaps
// between two writers stays one finding.
type Key struct {
	Pod               types.UID
	Container, Cgroup string
	Field             report.Field
	Unreadable        actuals.Layer
	Reason            actuals.Reason
}

// Key returns the finding's key. Reasons that are stages or views of one fault share a key.
func (f *Finding) Key() Key {
	return Key{
		Pod: f.Pod.UID, Container: f.Container, Cgroup: f.Cgroup, Field: f.Field, Unreadable: f.Unreadable,
		Reason: cmp.Or(reason.Of(f.Reason).SameFaultAs, f.Reason),
	}
}

// Find returns the finding with a key, or nil.
func Find(findings []*Finding, key Key) *Finding {
	for _, finding := range findings {
		if finding.Container == key.Container && finding.Field == key.Field && finding.Key() == key {
			return finding
		}
	}
	return nil
}

// Class returns the class of the finding's reason.
func (f *Finding) Class() reason.Class { return reason.Of(f.Reason).Class }

// IsAlarm reports whether the finding is above info.
func (f *Finding) IsAlarm() bool { return f.Severity.Exceeds(actuals.Info) }

// IsWrongValue reports whether a cgroup holds a value that it should not. A wrong figure in status is not that.
func (f *Finding) IsWrongValue() bool {
	return f.Class() == reason.Mismatch && f.Reason != actuals.StatusMismatch && f.Field != ""
}

// isShortfall reports whether the workload gets less than it was promised.
func (f *Finding) isShortfall() bool {
	return f.Actual.CPU.Less(f.Expected.CPU) || f.Actual.Memory.Less(f.Expected.Memory)
}

type (
	cpuValue    = actuals.Value[actuals.Millicores]
	memoryValue = actuals.Value[actuals.Bytes]
)

func ofCPU(value cpuValue) report.Value       { return report.Value{CPU: value} }
func ofMemory(value memoryValue) report.Value { return report.Value{Memory: value} }

// mismatch returns the finding for a cgroup that holds a wrong value.
func mismatch(why actuals.Reason, field report.Field, expected, actual report.Value) *Finding {
	finding := &Finding{Reason: why, Severity: actuals.Warning, Field: field, Expected: expected, Actual: actual, Disagrees: report.InKernel}
	if why == actuals.RuntimeMismatch {
		finding.Disagrees = report.InRuntime
	}
	if setting, _ := observation.SettingOf(field); finding.isShortfall() {
		finding.Severity = setting.WhenLower
	}
	return finding
}

func rounded(field report.Field, expected, actual report.Value, rule string) *Finding {
	return &Finding{Reason: actuals.Rounded, Severity: actuals.Info, Field: field, Expected: expected, Actual: actual, Summary: rule}
}

func unverifiable(field report.Field, summary string) *Finding {
	return &Finding{Reason: actuals.Unverifiable, Severity: actuals.Info, Field: field, Summary: summary}
}

func kernelUnreadable(summary string) *Finding {
	return &Finding{Reason: actuals.Unverifiable, Severity: actuals.Warning, Unreadable: actuals.LayerKernel, Summary: summary}
}

// findingList collects the findings about one pod, or about the node.
type findingList struct {
	past    Past
	now     time.Time
	subject observation.PodRef

	findings, suspects []*Finding
}

// stamp completes a finding with its pod and its start.
func (l *findingList) stamp(finding *Finding) {
	finding.Pod = l.subject
	if finding.Since.IsZero() {
		finding.Since = l.past.firstSeen(finding, l.now)
	}
}

// add reports a finding at once.
func (l *findingList) add(finding *Finding) {
	l.stamp(finding)
	l.findings = append(l.findings, finding)
}

// addIfConfirmed reports a finding that has settled, and makes a suspect of one that has not.
func (l *findingList) addIfConfirmed(finding *Finding) (confirmed bool) {
	l.stamp(finding)
	if l.past.IsConfirmed != nil && !l.past.IsConfirmed(finding) {
		l.suspects = append(l.suspects, finding)
		return false
	}
	l.findings = append(l.findings, finding)
	return true
}
