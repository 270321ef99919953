package verdict

import (
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// WithReading returns the pod with the verdict of a report that has it. It is for a pod whose Pod object is not at hand,
// as in a snapshot.
func (p PodResult) WithReading(reading Reading) PodResult {
	p.NodeReport = reading.Report
	p.Report = reading.Report.Filter(func(pod *report.Pod) bool { return pod.UID == p.UID })
	p.Verdict = sumUp(p.Report.Findings, reading.Source)
	isOwnWrongValue := func(finding report.Finding) bool { return finding.UID == p.UID && finding.IsWrongValue() }
	isUnseen := func(finding report.Finding) bool { return finding.UID == p.UID && finding.Layer == actuals.LayerKernel }
	unseen := slices.IndexFunc(p.Report.Findings, isUnseen)
	switch i := slices.IndexFunc(p.Report.Findings, isOwnWrongValue); {
	case p.Report.Pods[0].Enforced:
		p.Answer = Enforced
	case p.State == actuals.OK && i >= 0:
		p.Answer = NotEnforced
		p.Message = lineOf(p.Report.Findings[i])
	case p.State == actuals.OK && unseen >= 0:
		// A cgroup that may yet show up is no fault of the node, but its pod is not known to be fine.
		p.State = actuals.Unknown
		p.Reason = actuals.Unverifiable
		p.Message = lineOf(p.Report.Findings[unseen])
	}
	return p
}

// sumUp gives the verdict that a pod's findings make. Its message has a line for each that makes the state, with the one
// that kills first.
func sumUp(findings []report.Finding, source Source) Verdict {
	verdict := Verdict{Source: source}
	verdict.State, verdict.Severity = report.Verdict(findings...)
	deciding := slices.DeleteFunc(KillingFirst(findings), func(finding report.Finding) bool {
		return verdict.State == actuals.OK || stateOf(finding.Reason, finding.Severity) != verdict.State
	})
	if len(deciding) == 0 {
		return verdict
	}
	first := deciding[0]
	verdict.Reason = first.Reason
	verdict.Since = first.Since
	if verdict.State != actuals.Unknown {
		verdict.Answer = answerFor(first.Reason)
	}
	var lines []string
	for _, finding := range deciding {
		lines = append(lines, lineOf(finding))
	}
	if first.Explanation != "" {
		lines = append(lines, causeLabel+first.Explanation)
	}
	if first.Advice != "" {
		lines = append(lines, nextLabel+first.Advice)
	}
	verdict.Message = strings.Join(lines, "\n")
	return verdict
}

func lineOf(finding report.Finding) string {
	if finding.Container == "" {
		return finding.Message
	}
	return "container " + finding.Container + ": " + finding.Message
}

// What the lines of a message start with that are no finding. The agent's condition has the same.
const (
	causeLabel = "Cause: "
	nextLabel  = "Next: "
)

// FindingLines returns the lines of the message that say what was found, for a table that has no room for the rest.
func (v Verdict) FindingLines() []string {
	return slices.DeleteFunc(strings.Split(v.Message, "\n"), func(line string) bool {
		return strings.HasPrefix(line, causeLabel) || strings.HasPrefix(line, nextLabel)
	})
}

// KillingFirst returns findings worst first, where of equally severe ones the one that kills is the worse.
func KillingFirst(findings []report.Finding) []report.Finding {
	return slices.SortedStableFunc(slices.Values(findings), func(a, b report.Finding) int { return report.CompareHarm(&a, &b) })
}
