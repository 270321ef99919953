package settle

import (
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// flapChanges is how often a mismatch must end, return or change its value to count as flapping.
	flapChanges = 2
	// calmAfter is how long it must then stay as it is to be believed, and forgetAfter to start anew.
	calmAfter   = 2 * time.Minute
	forgetAfter = 10 * time.Minute
)

// flaps makes one steady finding of a value that two writers fight over. Each turn of the fight would otherwise
// be a write to the Node, and an Event.
type flaps map[verify.Key]*flap

type flap struct {
	// shown is what is reported, and allocated the sizes of its pod and container.
	shown     report.Finding
	allocated [2]actuals.Resources
	// actual is the value that was last seen, or "" if that was the right one.
	actual    string
	changes   int
	changedAt time.Time
}

func (f *flap) isFlapping(now time.Time) bool {
	return f.changes >= flapChanges && now.Sub(f.changedAt) < calmAfter
}

func (f *flap) see(actual string, now time.Time) {
	if now.Sub(f.changedAt) > forgetAfter {
		f.changes = 0
	}
	if actual != f.actual {
		f.actual, f.changes, f.changedAt = actual, f.changes+1, now
	}
}

// steady replaces each flapping finding with the one that is shown, and adds those that are away at the moment.
func (all flaps) steady(digest verify.Digest, now time.Time) {
	present, touched := map[verify.Key]bool{}, false
	for i := range digest.Findings {
		finding := &digest.Findings[i]
		if finding.Field == "" || !finding.Severity.Exceeds(actuals.Info) {
			continue
		}
		key := verify.KeyOf(*finding)
		if present[key] = true; all[key] == nil || all[key].shown.Expected != finding.Expected {
			all[key] = &flap{actual: finding.Actual}
		}
		f := all[key]
		if !f.isFlapping(now) || finding.Severity.Exceeds(f.shown.Severity) {
			f.shown = *finding
			f.allocated, _ = allocationOf(digest.Report, *finding)
		}
		if f.see(finding.Actual, now); f.isFlapping(now) {
			*finding, touched = f.marked(), true
		}
	}
	for key, f := range all {
		if present[key] {
			continue
		}
		if f.see("", now); now.Sub(f.changedAt) > forgetAfter {
			delete(all, key)
		} else if f.isFlapping(now) {
			if allocated, inSight := allocationOf(digest.Report, f.shown); inSight && allocated == f.allocated {
				digest.Findings, touched = append(digest.Findings, f.marked()), true
			} else {
				delete(all, key)
			}
		}
	}
	if touched {
		digest.Conclude()
	}
}

func (f *flap) marked() report.Finding {
	finding := f.shown
	finding.Flapping, finding.Message = true, finding.Message+"; the value keeps changing"
	return finding
}

// allocationOf reports false if the finding's pod has gone, or its cgroup cannot be read.
func allocationOf(r *report.Report, finding report.Finding) (allocated [2]actuals.Resources, inSight bool) {
	if finding.UID == "" {
		return allocated, r.State != actuals.Unknown
	}
	i := slices.IndexFunc(r.Pods, func(pod report.Pod) bool { return pod.UID == finding.UID })
	if i < 0 {
		return allocated, false
	}
	pod := &r.Pods[i]
	allocated[0] = pod.Allocated
	for _, container := range pod.Containers {
		if container.Name == finding.Container {
			allocated[1] = container.Allocated
		}
	}
	return allocated, pod.Cgroup != nil
}
