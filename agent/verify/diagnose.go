package verify

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify/reason"
	"github.com/kube-actuary/actuary/cgroup"
)

// Cause is a stable code for what lies behind a finding. docs/reasons.md lists them.
type Cause string

// causeUndetermined is for a finding whose cause the evidence does not show.
const causeUndetermined Cause = "Undetermined"

// Diagnosis is what lies behind a finding, and what to do about it. An expected difference has none.
type Diagnosis struct {
	Cause Cause
	// Explanation words the cause, or says what is possible. Advice is the next step, or how to tell.
	Explanation, Advice string
}

// causeRule names one cause, if the evidence shows it.
type causeRule struct {
	cause Cause
	// reasons has those that the cause can lie behind.
	reasons []actuals.Reason
	explain func(*inquiry) (explanation, advice string, isShown bool)
}

// causeRules is tried in order, so a rule for a special case comes before a general one.
func causeRules() []causeRule {
	var (
		inContainer = []actuals.Reason{actuals.KernelMismatch, actuals.RuntimeMismatch}
		inPod       = []actuals.Reason{actuals.PodCgroupMismatch}
		inEither    = slices.Concat(inContainer, inPod)
		failed      = []actuals.Reason{actuals.ResizeFailed, actuals.ResizeStuck}
	)
	return []causeRule{
		{"KnownWriter", inEither, (*inquiry).knownWriter},
		{"CrunQuota", inContainer, (*inquiry).crunQuota},
		{"HugePagesReset", inPod, (*inquiry).hugePagesReset},
		{"ChangedFromOutside", inEither, (*inquiry).changedFromOutside},
		{"StaleMemoryHigh", inEither, (*inquiry).staleMemoryHigh},
		{"StalePodProtection", inPod, (*inquiry).stalePodProtection},
		{"ChangedAtEveryStart", inContainer, (*inquiry).changedAtEveryStart},
		{"ClassedBestEffort", inPod, (*inquiry).classedBestEffort},
		{"RestartInMidResize", inPod, (*inquiry).restartInMidResize},
		{"CrashLoopResize", inPod, (*inquiry).crashLoopResize},
		{"ResizeNeverApplied", inEither, (*inquiry).resizeNeverApplied},
		{"WrongCgroupDriver", []actuals.Reason{actuals.OutsidePodCgroup}, (*inquiry).wrongCgroupDriver},
		{"StaleRuntimeRecord", []actuals.Reason{actuals.StatusMismatch}, (*inquiry).staleRuntimeRecord},
		{"SharedMemoryAboveLimit", failed, (*inquiry).sharedMemoryAboveLimit},
		{"UsageAboveLimit", failed, (*inquiry).usageAboveLimit},
		{"BurstAboveQuota", failed, (*inquiry).burstAboveQuota},
		{"UsageNotMeasured", []actuals.Reason{actuals.ResizeFailed, actuals.ResizeInProgress}, (*inquiry).usageNotMeasured},
		{"NodeLacksRoom", []actuals.Reason{actuals.ResizeDeferred, actuals.ResizeInfeasible}, (*inquiry).nodeLacksRoom},
		{"StaticPodWithoutMirror", []actuals.Reason{actuals.Orphan}, (*inquiry).staticPodWithoutMirror},
		{"PodDeleted", []actuals.Reason{actuals.Orphan}, (*inquiry).podDeleted},
		{"VolumeSizedAtCreation", []actuals.Reason{actuals.VolumeNotResized}, (*inquiry).volumeSizedAtCreation},
	}
}

// Causes returns every code that a finding can have.
func Causes() []Cause {
	causes := []Cause{causeUndetermined}
	for _, rule := range causeRules() {
		causes = append(causes, rule.cause)
	}
	return causes
}

// inquiry is all that a rule may look at.
type inquiry struct {
	finding *Finding
	result  *Pod
	// check is nil for an orphan, and container for a finding about the pod.
	check     *podCheck
	container *containerCheck
	facts     *Facts
	timeline  []report.Change
	nodeSums  Sums
}

// CgroupPaths returns the cgroups whose usage Diagnose can make use of.
func (p *Pod) CgroupPaths() []string {
	if p.Cgroup == nil {
		return nil
	}
	paths := []string{p.Cgroup.Path}
	for i := range p.Containers {
		if group := p.Containers[i].Cgroup; group != nil {
			paths = append(paths, group.Path)
		}
	}
	return paths
}

// Diagnose completes a verdict that JudgePod has just returned with evidence, causes and notes. usage is by the path
// of a cgroup, and may lack any. nodeSums is that of all the node's pods.
func (p *Pod) Diagnose(facts *Facts, past Past, usage map[string]cgroup.Usage, nodeSums Sums) {
	p.addEvidence(usage)
	base := inquiry{result: p, facts: facts, timeline: past.Timeline, nodeSums: nodeSums}
	if p.Observed.Object != nil {
		base.check = newPodCheck(p.Observed, facts, past, p.JudgedAt)
		p.Notes = base.notes()
	}
	for _, finding := range p.Findings {
		// A finding that is kept from a container's last run has the cause that was seen then.
		if finding.Cause == "" {
			finding.Diagnosis = base.about(finding).diagnosis()
		}
	}
}

func (q inquiry) about(finding *Finding) *inquiry {
	q.finding = finding
	if q.check != nil {
		if i := slices.IndexFunc(q.check.containers, func(c *containerCheck) bool { return c.Name == finding.Container }); i >= 0 {
			q.container = q.check.containers[i]
		}
	}
	return &q
}

func (q *inquiry) diagnosis() Diagnosis {
	if q.finding.Class() == reason.Expected {
		return Diagnosis{}
	}
	for _, rule := range causeRules() {
		if !slices.Contains(rule.reasons, q.finding.Reason) {
			continue
		}
		if explanation, advice, isShown := rule.explain(q); isShown {
			return Diagnosis{Cause: rule.cause, Explanation: explanation, Advice: advice}
		}
	}
	diagnosis := undetermined(q.finding)
	if q.finding.Reason == actuals.KernelMismatch {
		diagnosis.Advice += " " + q.repairAdvice()
	}
	return diagnosis
}

// undetermined says what is possible, and how to tell. It is empty for a reason that needs no cause.
func undetermined(finding *Finding) Diagnosis {
	row := reason.Of(finding.Reason)
	if row.Possible == "" {
		return Diagnosis{}
	}
	return Diagnosis{Cause: causeUndetermined, Explanation: row.Possible, Advice: row.Advice}
}

func (p *Pod) addEvidence(usage map[string]cgroup.Usage) {
	byContainer := map[string]*report.Evidence{"": addEvidenceTo(p.Cgroup, usage)}
	for i := range p.Containers {
		byContainer[p.Containers[i].Name] = addEvidenceTo(p.Containers[i].Cgroup, usage)
	}
	for _, finding := range p.Findings {
		if finding.IsAlarm() {
			finding.Evidence = cmp.Or(byContainer[finding.Container], finding.Evidence)
		}
	}
}

// addEvidenceTo returns what it added, which is nil if the cgroup has gone.
func addEvidenceTo(group *report.Cgroup, usage map[string]cgroup.Usage) *report.Evidence {
	if group == nil {
		return nil
	}
	if used, wasRead := usage[group.Path]; wasRead {
		group.Evidence = &report.Evidence{
			MemoryUsage: actuals.Bytes(used.Memory), FileCache: actuals.Bytes(used.FileCache), SharedMemory: actuals.Bytes(used.SharedMemory),
			OOMKills: used.OOMKills, MemoryHighEvents: used.MemoryHighEvents, Periods: used.Periods, ThrottledPeriods: used.ThrottledPeriods,
		}
	}
	return group.Evidence
}

// mebibytes writes an amount of memory as exactly as a figure that keeps moving deserves.
func mebibytes(amount actuals.Bytes) string {
	return strings.TrimSuffix(strconv.FormatFloat(float64(amount)/(1<<20), 'f', 1, 64), ".0") + "Mi"
}

// clock writes a time of day.
func clock(at time.Time) string { return at.UTC().Format("15:04:05Z") }
