// Package diagnose says what lies behind each finding and what to do about it, and puts both in words.
//
// A cause is named only where the evidence shows it. It does no I/O, and it is the one place where a finding becomes text.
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

// Pod completes the findings about a pod with their evidence, causes and text, and gives the pod its notes. timeline has
// what has happened to the pod, oldest first.
func Pod(pod *verify.Pod, findings []*verify.Candidate, timeline []report.Change) []*report.Finding {
	AddEvidence(&pod.Pod, pod.Observed)
	pod.Notes = notesOn(pod, timeline)
	if pod.NotChecked != nil {
		pod.NotChecked.Message = about(pod.NotChecked, pod, nil).message()
	}
	completed := make([]*report.Finding, len(findings))
	for i, finding := range findings {
		if finding.IsAlarm() {
			finding.Evidence = cmp.Or(evidenceFor(finding, pod), finding.Evidence)
		}
		if finding.Class() == actuals.Resize {
			// VPA goes by the pending size if there is one, and its finding is the first.
			first := findings[slices.IndexFunc(findings, func(other *verify.Candidate) bool { return other.Class() == actuals.Resize })]
			evictsAt := vpa.EarliestEviction(pod.Observed.Object, pod.Resize, first.Since)
			finding.Resize = &report.Resize{VPAEvictsAt: evictsAt, VPAManaged: vpa.Manages(pod.Observed.Object)}
		}
		completed[i] = about(finding, pod, timeline).complete()
	}
	return completed
}

// Node completes the findings about the node itself.
func Node(findings []*verify.Candidate) []*report.Finding {
	completed := make([]*report.Finding, len(findings))
	for i, finding := range findings {
		completed[i] = (&inquiry{Candidate: finding}).complete()
	}
	return completed
}

// inquiry is a finding, and all that its cause may rest on.
type inquiry struct {
	*verify.Candidate
	// pod is nil for a finding about the node. run and container are nil unless it is about a container.
	pod       *verify.Pod
	run       *verify.Run
	container *report.Container
	timeline  []report.Change
}

func about(finding *verify.Candidate, pod *verify.Pod, timeline []report.Change) *inquiry {
	q := &inquiry{Candidate: finding, pod: pod, timeline: timeline}
	if i := slices.IndexFunc(pod.Runs, func(run verify.Run) bool { return run.Name == finding.Container }); i >= 0 {
		q.run = &pod.Runs[i]
		q.container = &pod.Containers[i]
	}
	return q
}

// object returns the Pod. It is nil for an orphan.
func (q *inquiry) object() *corev1.Pod { return q.pod.Observed.Object }

func (q *inquiry) complete() *report.Finding {
	q.Expected = q.Values.Expected.String()
	q.Actual = q.Values.Actual.String()
	q.Message = q.message()
	// A finding that is kept from an earlier verdict has the cause that was seen then.
	if q.Cause != "" {
		return &q.Finding
	}
	for _, row := range causes {
		if slices.Contains(row.reasons, q.Reason) && row.isShown(q) {
			step := row.next(q)
			q.Cause = string(row.cause)
			q.Explanation = row.explain(q)
			q.Next = string(step)
			q.Advice = advice[step](q)
			break
		}
	}
	return &q.Finding
}

func evidenceFor(finding *verify.Candidate, pod *verify.Pod) *report.Evidence {
	if finding.Cgroup != "" {
		return evidenceAt(finding.Cgroup, pod.Observed)
	}
	// The run that was killed took its counters with it.
	if group := pod.CgroupOf(finding.Container); group != nil && finding.Kill == nil {
		return group.Evidence
	}
	return nil
}

// AddEvidence gives a pod's cgroups the usage that was measured. It changes nothing that the pod shares with another.
func AddEvidence(pod *report.Pod, observed *observation.Pod) {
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
func evidenceAt(path string, pod *observation.Pod) *report.Evidence {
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
