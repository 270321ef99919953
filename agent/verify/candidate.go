package verify

import (
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// Candidate is a finding as data. It has no text but its arithmetic, until the package diagnose gives it some.
type Candidate struct {
	// Since is zero unless the node shows when it began.
	report.Finding
	// Detail says what the reason and the values do not. The fields that follow it are those that some details need.
	Detail Detail
	// Quote is what kubelet said, or the steps of a rounding. Err is why something could not be read.
	Quote string
	Err   error
	// File and Path are the cgroup file and the cgroup that the detail speaks of.
	File, Path string
	Weight     cgroup.Weight
	Count      int
	Kill       *report.Change

	// Settling is how long the candidate must last to be believed. Meanwhile is what to report until then, or nil.
	Settling  Settling
	Meanwhile *Candidate
	// RestsOnRecord says that only a current record of the runtime can confirm the candidate, or end it.
	RestsOnRecord bool
	// allocated is the container's allocation when the candidate was made.
	allocated actuals.Resources
}

// Settling is how long a race between layers can last.
type Settling time.Duration

// The races, from the shortest to the longest.
const (
	// AtOnce is for what no race can explain.
	AtOnce Settling = 0
	// AtRest is for a pod that has not started, stopped or been resized in the last minute.
	AtRest = Settling(500 * time.Millisecond)
	// KubeletDone is for a pod that has, and whose status shows that kubelet has finished.
	KubeletDone = Settling(time.Second)
	// InFlux is for a pod that kubelet may still be working on.
	InFlux = Settling(15 * time.Second)
	// CPUManager is for CPU sets, which kubelet brings up to date in a loop of its own.
	CPUManager = Settling(30 * time.Second)
	// SlowRuntime is for a container that may have started or exited. A busy runtime can take long to say so.
	SlowRuntime = Settling(2 * time.Minute)
	// NextAdmission is for a deferred resize that fits. kubelet tries those every 3 minutes.
	NextAdmission = Settling(4 * time.Minute)
)

// Copy returns the candidate for another verdict. It keeps its cause, and needs a new message.
func (c *Candidate) Copy() *Candidate {
	copied := *c
	copied.Message = ""
	return &copied
}

// Copies returns candidates that a later stage may date and complete.
func Copies(candidates []*Candidate) []*Candidate {
	copies := make([]*Candidate, len(candidates))
	for i, original := range candidates {
		copies[i] = original.Copy()
		if original.Meanwhile != nil {
			copies[i].Meanwhile = original.Meanwhile.Copy()
		}
	}
	return copies
}

// HasSameValue reports whether two candidates with one key are about the same wrong value, or the same kill. Which request
// a weight is shown as depends on the other layers.
func (c *Candidate) HasSameValue(other *Candidate) bool {
	switch {
	case c.Kill != nil:
		return c.Since.Equal(other.Since)
	case c.Weight != 0 && other.Weight != 0:
		return c.Weight == other.Weight
	default:
		return !c.IsWrongValue() || c.Values.Actual == other.Values.Actual
	}
}

// Find returns the candidate with a key, or nil.
func Find(candidates []*Candidate, key report.Key) *Candidate {
	for _, candidate := range candidates {
		if candidate.Container == key.Container && candidate.Field == key.Field && candidate.Key() == key {
			return candidate
		}
	}
	return nil
}

type (
	cpuValue    = actuals.Value[actuals.Millicores]
	memoryValue = actuals.Value[actuals.Bytes]
)

func ofCPU(value cpuValue) report.Value       { return report.Value{CPU: value} }
func ofMemory(value memoryValue) report.Value { return report.Value{Memory: value} }

func candidate(reason actuals.Reason, severity actuals.Severity, detail Detail) *Candidate {
	return &Candidate{Finding: report.Finding{Reason: reason, Severity: severity}, Detail: detail}
}

// about sets the field and its values.
func (c *Candidate) about(field report.Field, expected, actual report.Value) *Candidate {
	c.Field = field
	c.Values = report.Comparison{Expected: expected, Actual: actual}
	return c
}

// mismatch returns the candidate for a cgroup that holds a wrong value.
func mismatch(why actuals.Reason, field report.Field, expected, actual report.Value) *Candidate {
	finding := candidate(why, actuals.Warning, "").about(field, expected, actual)
	finding.Severity = severityOf(&finding.Finding)
	finding.Disagrees = report.InKernel
	if why == actuals.RuntimeMismatch {
		finding.Disagrees = report.InRuntime
	}
	return finding
}

func rounded(field report.Field, expected, actual report.Value, steps string) *Candidate {
	finding := candidate(actuals.Rounded, actuals.Info, Rounding).about(field, expected, actual)
	finding.Quote = steps
	return finding
}

func unverifiable(field report.Field, detail Detail) *Candidate {
	finding := candidate(actuals.Unverifiable, actuals.Info, detail)
	finding.Field = field
	return finding
}

func kernelUnreadable(detail Detail, path string) *Candidate {
	finding := candidate(actuals.Unverifiable, actuals.Warning, detail)
	finding.Layer = actuals.LayerKernel
	finding.Path = path
	return finding
}
