package publish

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/verify"
)

const (
	// maxBytes caps the annotation: every watcher of Nodes receives it with each change to the Node.
	maxBytes = 8 << 10
	// bytesPerGeneration is four times what one takes, so that generations fill at most a quarter of the annotation.
	bytesPerGeneration = 4 * len(`"8e5e3228":10,`)
	// validity outlasts two heartbeats, so one failed write does not expire a node.
	validity = 25 * time.Minute
)

// Summarize returns what to publish about a report, in at most limit bytes unless the totals alone need more.
func Summarize(r *track.Result, hold *actuals.Hold, limit int) actuals.Actuals {
	observedAt := report.Timestamp(r.At)
	summary := actuals.Actuals{
		Version: actuals.Version, ObservedAt: observedAt, ValidUntil: observedAt.Add(validity),
		State: r.State, Severity: r.Severity, Unreadable: r.Unreadable,
		Totals: r.Totals, Limits: r.Limits, Rounding: r.Rounding, ReplacementUnknown: r.ReplacementUnknown,
		Coverage: r.Coverage, KubeletIsNewer: r.NodeInfo.KubeletIsNewer, Hold: hold, Generations: generations(r, limit/bytesPerGeneration),
		Counts: map[actuals.Reason]int{}, Pods: []actuals.Pod{},
	}
	findings := r.Findings()
	for _, finding := range findings {
		summary.Counts[finding.Reason]++
	}
	summary.Message = messageOf(r, findings)
	pods := differingPods(r, findings)
	summary.Omitted = len(pods)
	room := limit - len(encode(summary))
	summary.Pods = thatFit(pods, room)
	if len(summary.Pods) < len(pods) && summary.Counts[actuals.Shrunk] > 0 {
		summary.Pods = thatFit(withShrunkCut(pods), room)
	}
	summary.Omitted -= len(summary.Pods)
	return summary
}

// thatFit returns the first pods that take at most room bytes.
func thatFit(pods []actuals.Pod, room int) []actuals.Pod {
	fitting := []actuals.Pod{}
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
		fitting = append(fitting, pod)
		room -= size
	}
	return fitting
}

// withShrunkCut leaves only the totals of each pod that is merely shrunk, as its other figures are as the Pod shows them.
func withShrunkCut(pods []actuals.Pod) []actuals.Pod {
	for i := range pods {
		if slices.Equal(pods[i].Reasons, []actuals.Reason{actuals.Shrunk}) {
			pods[i].Allocated = actuals.Resources{}
			pods[i].Actual = actuals.Resources{}
		}
	}
	return pods
}

// generations returns the generation of at most limit changed pods whose figures the agent vouches for.
func generations(r *track.Result, limit int) map[string]int64 {
	found := map[string]int64{}
	for _, pod := range r.Pods {
		object := pod.Observed.Object
		if object == nil || object.Generation <= 1 || pod.ReplacementUnknown || len(found) >= limit {
			continue
		}
		// In the middle of a shrink a pod still counts at its old size, and has no entry. Its figures will change.
		if slices.ContainsFunc(pod.Findings, differs) || pod.Enforcement.Status != verify.Pending {
			found[fmt.Sprintf("%.8s", object.UID)] = object.Generation
		}
	}
	return found
}

// encode cannot fail: both types hold only strings, numbers and times of our own making.
func encode[T actuals.Actuals | actuals.Pod](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// differs reports whether a finding puts its pod in the annotation.
func differs(finding *report.Finding) bool {
	class := finding.Class()
	return finding.UID != "" && class != actuals.Expected && class != actuals.Unchecked && class != actuals.OverLimit
}

// differingPods keeps the order of the findings.
func differingPods(r *track.Result, worstFirst []*report.Finding) []actuals.Pod {
	var order []types.UID
	findings := map[types.UID][]*report.Finding{}
	for _, finding := range worstFirst {
		if uid := finding.UID; differs(finding) {
			if findings[uid] == nil {
				order = append(order, uid)
			}
			findings[uid] = append(findings[uid], finding)
		}
	}
	entries := make(map[types.UID]*track.JudgedPod, len(order))
	for _, pod := range r.Pods {
		if len(pod.Findings) > 0 {
			entries[pod.UID] = pod
		}
	}
	pods := make([]actuals.Pod, 0, len(order))
	for _, uid := range order {
		pods = append(pods, podEntry(entries[uid], findings[uid]))
	}
	return pods
}

func podEntry(entry *track.JudgedPod, findings []*report.Finding) actuals.Pod {
	worst := findings[0]
	pod := actuals.Pod{
		UID: entry.UID, Severity: worst.Severity, Since: report.Timestamp(worst.Since),
		Allocated: entry.Allocated, Actual: entry.Actual, Corrected: entry.Totals.Corrected,
	}
	if entry.Totals.Replacement != entry.Totals.Corrected {
		pod.Replacement = entry.Totals.Replacement
	}
	// A finding about the pod bears on all its containers.
	affected := map[string]bool{}
	for _, finding := range findings {
		if finding.Class() != actuals.Notice {
			affected[finding.Container] = true
		}
		if !slices.Contains(pod.Reasons, finding.Reason) {
			pod.Reasons = append(pod.Reasons, finding.Reason)
		}
		if finding.Since.Before(pod.Since) {
			pod.Since = report.Timestamp(finding.Since)
		}
	}
	for _, c := range entry.Containers {
		isHeldByPod := affected[""] && c.Actual != c.Allocated
		if affected[c.Name] || isHeldByPod {
			pod.Containers = append(pod.Containers, actuals.Container{Name: c.Name, Allocated: c.Allocated, Actual: c.Actual})
		}
	}
	return pod
}

// content is a summary without its times, so that two can be compared for what they say.
func content(summary actuals.Actuals) string {
	summary.ObservedAt = time.Time{}
	summary.ValidUntil = time.Time{}
	summary.Pods = slices.Clone(summary.Pods)
	for i := range summary.Pods {
		summary.Pods[i].Since = time.Time{}
	}
	return encode(summary)
}
