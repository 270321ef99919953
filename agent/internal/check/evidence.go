package check

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/internal/writers"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// Recorded judges a recorded node as it stands: nothing can be read again, so nothing is held back.
func Recorded(observation *verify.Observation, cgroups *cgroup.Hierarchy, known writers.Known) *report.Report {
	options := verify.Options{Unlisted: new(history).sightings(observation, cgroups), RuntimeStandsIn: true, KnownWriters: known}
	result := verify.Verify(observation, options).Report
	addEvidence(result, cgroups, allPods)
	return result
}

// scope says which pods' counters are read.
type scope bool

const (
	allPods      scope = true
	alarmingPods scope = false
)

// addEvidence reads the counters of pods and their containers. The daemon reads only those of pods with a
// finding above info, as the kernel has to gather them from every CPU.
func addEvidence(result *report.Report, cgroups *cgroup.Hierarchy, which scope) {
	alarms := map[types.UID][]*report.Finding{}
	for i := range result.Findings {
		if finding := &result.Findings[i]; finding.Severity.Exceeds(actuals.Info) {
			alarms[finding.UID] = append(alarms[finding.UID], finding)
		}
	}
	for i := range result.Pods {
		pod := &result.Pods[i]
		if pod.Cgroup == nil || which == alarmingPods && alarms[pod.UID] == nil {
			continue
		}
		pod.Cgroup.Evidence = evidence(cgroups, pod.Cgroup.Path)
		byContainer := map[string]*report.Evidence{"": pod.Cgroup.Evidence}
		for j := range pod.Containers {
			if group := pod.Containers[j].Cgroup; group != nil {
				group.Evidence = evidence(cgroups, group.Path)
				byContainer[pod.Containers[j].Name] = group.Evidence
			}
		}
		for _, finding := range alarms[pod.UID] {
			finding.Evidence = byContainer[finding.Container]
			if finding.Field == report.MemoryLimit && finding.Severity == actuals.Critical && finding.Evidence != nil && finding.Evidence.OOMKills > 0 {
				finding.Message += "; it has had OOM kills, and VPA will size it from the larger limit that status shows"
			}
		}
	}
}

// evidence returns nil if the cgroup has gone: the finding stands without it.
func evidence(cgroups *cgroup.Hierarchy, path string) *report.Evidence {
	usage, err := cgroups.Usage(path)
	if err != nil {
		return nil
	}
	return &report.Evidence{
		MemoryUsage: actuals.Bytes(usage.Memory), FileCache: actuals.Bytes(usage.FileCache),
		OOMKills: usage.OOMKills, Periods: usage.Periods, ThrottledPeriods: usage.ThrottledPeriods,
	}
}
