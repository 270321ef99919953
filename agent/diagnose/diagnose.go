// Package diagnose says what lies behind each finding and what to do about it, and puts both in words.
//
// A cause is named only where the evidence shows it. It does no I/O, changes nothing that it is given, and is the one
// place where a finding becomes text.
package diagnose

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/agent/vpa"
	"github.com/kube-actuary/actuary/cgroup"
)

// Pod returns the findings about a pod with their evidence, causes and text. timeline has what has happened to the pod,
// oldest first.
func Pod(pod *verify.PodResult, findings []*verify.Candidate, timeline []report.Change) []*report.Finding {
	completed := make([]*report.Finding, len(findings))
	for i, finding := range findings {
		d := about(finding, pod, timeline)
		if d.IsAlarm() {
			d.Evidence = cmp.Or(evidenceFor(finding, pod), d.Evidence)
		}
		if d.Class() == actuals.Resize {
			// VPA goes by the pending size if there is one, and its finding is the first.
			first := findings[slices.IndexFunc(findings, func(other *verify.Candidate) bool { return other.Class() == actuals.Resize })]
			evictsAt := vpa.EarliestEviction(pod.Observed.Object, pod.Resize, first.Since)
			d.Resize = &report.Resize{VPAEvictsAt: evictsAt, VPAManaged: vpa.Manages(pod.Observed.Object)}
		}
		completed[i] = d.complete()
	}
	offerKnownWriter(completed)
	return completed
}

// Node returns the findings about the node itself, with their causes and text.
func Node(findings []*verify.Candidate) []*report.Finding {
	completed := make([]*report.Finding, len(findings))
	for i, finding := range findings {
		completed[i] = (&diagnosis{Candidate: *finding}).complete()
	}
	offerKnownWriter(completed)
	return completed
}

// Entry returns a copy of a pod's entry in the report, with its usage and its notes.
func Entry(pod *verify.PodResult, timeline []report.Change) report.Pod {
	entry := pod.Pod
	entry.Containers = slices.Clone(entry.Containers)
	entry.Notes = notesOn(pod, timeline)
	AddEvidence(&entry, pod.Observed)
	return entry
}

// diagnosis is a copy of a finding, and all that its cause may rest on.
type diagnosis struct {
	verify.Candidate
	// pod is nil for a finding about the node. run and container are nil unless it is about a container.
	pod       *verify.PodResult
	run       *verify.Run
	container *report.Container
	timeline  []report.Change
}

func about(finding *verify.Candidate, pod *verify.PodResult, timeline []report.Change) *diagnosis {
	d := &diagnosis{Candidate: *finding, pod: pod, timeline: timeline}
	if i := slices.IndexFunc(pod.Runs, func(run verify.Run) bool { return run.Name == finding.Container }); i >= 0 {
		d.run = &pod.Runs[i]
		d.container = &pod.Containers[i]
	}
	return d
}

// object returns the Pod. It is nil for an orphan.
func (d *diagnosis) object() *corev1.Pod { return d.pod.Observed.Object }

func (d *diagnosis) complete() *report.Finding {
	d.Expected = d.Values.Expected.String()
	d.Actual = d.Values.Actual.String()
	d.Message = d.message()
	// A finding that is kept from an earlier verdict has the cause that was seen then.
	if d.Cause != "" {
		return &d.Finding
	}
	for _, row := range causes {
		if slices.Contains(row.reasons, d.Reason) && row.isShown(d) {
			step := row.next(d)
			d.Cause = string(row.cause)
			d.Explanation = row.explain(d)
			d.Next = string(step)
			d.Advice = advice[step](d)
			break
		}
	}
	return &d.Finding
}

func evidenceFor(finding *verify.Candidate, pod *verify.PodResult) *report.Evidence {
	if finding.Cgroup != "" {
		return evidenceAt(finding.Cgroup, pod.Observed)
	}
	// The run that was killed took its counters with it.
	if group := pod.CgroupOf(finding.Container); group != nil && finding.Kill == nil {
		return evidenceAt(group.Path, pod.Observed)
	}
	return nil
}

// AddEvidence gives a pod's cgroups the usage that was measured. It changes nothing that the pod shares with another.
func AddEvidence(pod *report.Pod, observed *observation.PodLayers) {
	if observed.Cgroup == nil || observed.Cgroup.Usage == nil {
		return
	}
	withEvidence := func(group *report.Cgroup) *report.Cgroup {
		if group == nil {
			return nil
		}
		measured := *group
		measured.Evidence = evidenceAt(group.Path, observed)
		return &measured
	}
	pod.Cgroup = withEvidence(pod.Cgroup)
	pod.Containers = slices.Clone(pod.Containers)
	for i := range pod.Containers {
		pod.Containers[i].Cgroup = withEvidence(pod.Containers[i].Cgroup)
	}
}

// evidenceAt returns nil unless the cgroup was measured.
func evidenceAt(path string, pod *observation.PodLayers) *report.Evidence {
	used, wasMeasured := pod.Usage(path)
	if !wasMeasured {
		return nil
	}
	return &report.Evidence{
		MemoryUsage: actuals.Bytes(used.Memory), FileCache: actuals.Bytes(used.FileCache), SharedMemory: actuals.Bytes(used.SharedMemory),
		OOMKills: used.OOMKills, MemoryHighEvents: used.MemoryHighEvents, Periods: used.Periods, ThrottledPeriods: used.ThrottledPeriods,
		CPU: cpuReading(used.CPU), EarlierCPU: cpuReading(used.EarlierCPU),
	}
}

func cpuReading(read cgroup.CPUReading) report.CPUReading {
	waiting, hasPressure := read.Waiting.Get()
	return report.CPUReading{
		At: read.At.UTC(), UsedMicroseconds: int64(read.Used), WaitingMicroseconds: int64(waiting), HasPressure: hasPressure,
		Periods: read.Periods, ThrottledPeriods: read.ThrottledPeriods,
	}
}
