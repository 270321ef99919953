package verify

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
)

// This file is the edge, where findings become text and the released types.

// Released returns the report as `actuary verify -o json` prints it.
func (r *Report) Released() *report.Report {
	released := &report.Report{
		Version: report.Version, Node: r.NodeName, ObservedAt: Timestamp(r.At),
		State: r.State, Severity: r.Severity, Unreadable: r.Unreadable,
		Totals: r.Totals, Limits: r.Limits, Rounding: r.Rounding, ReplacementUnknown: r.ReplacementUnknown,
		Coverage: r.Coverage, NodeInfo: r.NodeInfo, NodeCgroups: r.NodeCgroups,
		Findings: make([]report.Finding, len(r.Findings)), Pods: make([]report.Pod, len(r.Pods)),
	}
	for i, finding := range r.Findings {
		released.Findings[i] = finding.Released(r.At)
	}
	for i, pod := range r.Pods {
		released.Pods[i] = pod.Pod
	}
	return released
}

// Timestamp has the precision and zone of Kubernetes' own.
func Timestamp(at time.Time) time.Time { return at.UTC().Truncate(time.Second) }

// Released returns the finding as a report of that time has it.
func (f *Finding) Released(now time.Time) report.Finding {
	released := report.Finding{
		Reason: f.Reason, Severity: f.Severity,
		Namespace: f.Pod.Namespace, Pod: f.Pod.Name, UID: f.Pod.UID, Container: f.Container, Field: f.Field,
		Expected: f.Expected.String(), Actual: f.Actual.String(), Values: report.Comparison{Expected: f.Expected, Actual: f.Actual},
		ActualRange: f.ActualRange, Disagrees: f.Disagrees, Layer: f.Unreadable, Since: Timestamp(f.Since),
		Message: f.Message(), Cause: string(f.Cause), Explanation: f.Explanation, Advice: f.Advice, Arithmetic: f.Arithmetic,
		KnownWriter: f.KnownWriter, Flapping: f.Flapping, Evidence: f.Evidence,
	}
	if f.Eviction != nil {
		age := max(now.Sub(released.Since), 0)
		released.Resize = &report.Resize{
			AgeSeconds: int64(age / time.Second), VPAEvictsAt: Timestamp(f.Eviction.Earliest), VPAManaged: f.Eviction.VPAManaged,
		}
	}
	return released
}

// Message says what was found, in a sentence that does not name the pod or the container.
func (f *Finding) Message() string {
	message := cmp.Or(f.Summary, f.comparison()) + f.Remark
	if f.KnownWriter != "" {
		message += "; " + f.KnownWriter + " is known to change it"
	}
	if harm := f.harm(); harm != "" {
		message += "; " + harm
	}
	if f.Flapping {
		message += "; the value keeps changing"
	}
	return message
}

func (f *Finding) comparison() string {
	if f.Reason == actuals.StatusMismatch {
		layer := "container status"
		if f.Disagrees == report.InRuntime {
			layer = "the runtime's record"
		}
		return fmt.Sprintf("%s is %s as allocated, but %s says %s", f.Field, f.Expected, layer, f.Actual)
	}
	holder := "the container's cgroup has"
	switch {
	case f.Disagrees == report.InRuntime:
		holder = "the runtime applied"
	case f.Container == "":
		holder = "the pod's cgroup has"
	}
	promise := "should be"
	if setting, _ := observation.SettingOf(f.Field); setting.InPod {
		promise = "is allocated as"
	}
	return fmt.Sprintf("%s %s %s, but %s %s", f.Field, promise, f.Expected, holder, f.Actual)
}

// harm says what a value that is too low has already done.
func (f *Finding) harm() string {
	switch {
	case f.Evidence == nil || !f.IsWrongValue() || !f.isShortfall():
		return ""
	case f.Field == report.MemoryLimit && f.Evidence.OOMKills > 0:
		return "it has had OOM kills"
	case f.Field == report.MemoryHigh && f.Evidence.MemoryHighEvents > 0:
		return "it has been throttled there"
	default:
		return ""
	}
}
