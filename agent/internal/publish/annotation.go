package publish

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// maxBytes caps the annotation: every watcher of Nodes receives it with each change to the Node.
	maxBytes = 8 << 10
	// maxMessage is in characters.
	maxMessage = 400
	// validity outlasts two heartbeats, so one failed write does not expire a node.
	validity = 25 * time.Minute
)

// Summarize returns what to publish about a report, in at most limit bytes unless the totals alone need more.
func Summarize(r verify.Digest, limit int) actuals.Actuals {
	summary := actuals.Actuals{
		Version: actuals.Version, ObservedAt: r.ObservedAt, ValidUntil: r.ObservedAt.Add(validity),
		State: r.State, Severity: r.Severity, Unreadable: r.Unreadable,
		Totals: r.Totals, Limits: r.Limits, Rounding: r.Rounding, ReplacementUnknown: r.ReplacementUnknown,
		Counts: map[actuals.Reason]int{}, Pods: []actuals.Pod{},
	}
	maps.Copy(summary.Counts, r.Resting)
	for _, finding := range r.Findings {
		summary.Counts[finding.Reason]++
		if finding.UID == "" && summary.Message == "" {
			summary.Message = fmt.Sprintf("%.*s", maxMessage, finding.Message)
		}
	}
	pods := differingPods(r.Report)
	summary.Omitted = len(pods)
	room := limit - len(encode(summary))
	for _, pod := range pods {
		// One pod with many containers must not crowd out all that follow it.
		size := len(encode(pod)) + len(",")
		if size > room {
			pod.Containers = nil
			size = len(encode(pod)) + len(",")
		}
		if size > room {
			break
		}
		summary.Pods, summary.Omitted, room = append(summary.Pods, pod), summary.Omitted-1, room-size
	}
	return summary
}

// encode cannot fail: both types hold only strings, numbers and times of our own making.
func encode[T actuals.Actuals | actuals.Pod](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// differs reports whether a finding puts its pod in the annotation.
func differs(finding report.Finding) bool {
	expected := finding.Reason == actuals.Rounded || finding.Reason == actuals.QuotaDisabled || finding.Reason == actuals.Unverifiable
	return finding.UID != "" && !expected
}

// differingPods keeps the order of the findings, which is worst first.
func differingPods(r *report.Report) []actuals.Pod {
	var order []types.UID
	findings := map[types.UID][]report.Finding{}
	for _, finding := range r.Findings {
		if differs(finding) {
			if findings[finding.UID] == nil {
				order = append(order, finding.UID)
			}
			findings[finding.UID] = append(findings[finding.UID], finding)
		}
	}
	entries := make(map[types.UID]*report.Pod, len(order))
	for i := range r.Pods {
		if findings[r.Pods[i].UID] != nil {
			entries[r.Pods[i].UID] = &r.Pods[i]
		}
	}
	pods := make([]actuals.Pod, 0, len(order))
	for _, uid := range order {
		pods = append(pods, podEntry(cmp.Or(entries[uid], &report.Pod{}), findings[uid]))
	}
	return pods
}

func podEntry(entry *report.Pod, findings []report.Finding) actuals.Pod {
	worst := findings[0]
	pod := actuals.Pod{
		UID: worst.UID, Namespace: worst.Namespace, Name: worst.Pod, Severity: worst.Severity, Since: worst.Since,
		Allocated: entry.Allocated, Actual: entry.Actual, Corrected: entry.Totals.Corrected,
	}
	if entry.Totals.Replacement != entry.Totals.Corrected {
		pod.Replacement = entry.Totals.Replacement
	}
	// A finding about the pod bears on all its containers.
	affected := map[string]bool{}
	for _, finding := range findings {
		affected[finding.Container] = affected[finding.Container] || finding.Reason != actuals.Shrunk
		if !slices.Contains(pod.Reasons, finding.Reason) {
			pod.Reasons = append(pod.Reasons, finding.Reason)
		}
		if finding.Since.Before(pod.Since) {
			pod.Since = finding.Since
		}
	}
	for _, c := range entry.Containers {
		if affected[c.Name] || affected[""] && c.Actual != c.Allocated {
			pod.Containers = append(pod.Containers, actuals.Container{Name: c.Name, Allocated: c.Allocated, Actual: c.Actual})
		}
	}
	return pod
}

// content is a summary without its times, so that two can be compared for what they say.
func content(summary actuals.Actuals) string {
	summary.ObservedAt, summary.ValidUntil, summary.Pods = time.Time{}, time.Time{}, slices.Clone(summary.Pods)
	for i := range summary.Pods {
		summary.Pods[i].Since = time.Time{}
	}
	return encode(summary)
}

// alarms is all in a report that must not wait: its findings above info, which also decide Drift and Unknown.
func alarms(r *report.Report) string {
	var text strings.Builder
	for _, f := range r.Findings {
		if f.Severity.Exceeds(actuals.Info) {
			fmt.Fprintln(&text, f.UID, f.Container, f.Field, f.Layer, f.Reason, f.Severity, f.Expected, f.Actual)
		}
	}
	return text.String()
}
