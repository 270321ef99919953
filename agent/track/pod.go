package track

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/agent/verify/reason"
	"github.com/kube-actuary/actuary/cgroup"
)

// trackedPod is all that is remembered about one pod.
type trackedPod struct {
	uid    types.UID
	layers *observation.Pod
	clues  []verify.Clue
	// lastPass is the last that had the pod.
	lastPass int

	// result is nil if there is nothing to report. previous is the last one that was not nil, before this pass.
	result, previous *verify.Pod
	// judgeAt is when the result runs out, or zero if it holds until a layer changes.
	judgeAt     time.Time
	wantsReread bool
	settler     settle.Settler

	stamps           stamps
	requests         map[string]verify.PastRequests
	firstMemoryLimit actuals.Value[actuals.Bytes]
	// orphaned is nil unless the pod has processes and no Pod.
	orphaned *verify.Sighting
	// usage has the counters by cgroup, or is nil if they have not been read since the cgroups or the records were.
	usage map[string]cgroup.Usage

	// inAPI names the pod if the API had it at the last look.
	inAPI observation.PodRef
	kills kills
	// inherited has the findings that an earlier agent left open, until they are confirmed or have ended.
	inherited []*verify.Finding
}

// wasSeenInAPI reports whether the result before this pass can be compared with one that has the API.
func (pod *trackedPod) wasSeenInAPI() bool { return pod.previous != nil && pod.previous.Seen.API }

func (pod *trackedPod) isDue(now time.Time) bool {
	return !pod.judgeAt.IsZero() && !pod.judgeAt.After(now)
}

// setLayers takes a pod that has changed.
func (p pass) setLayers(pod *trackedPod, layers *observation.Pod, stated *verify.Facts) {
	if pod.layers == nil || pod.layers.Cgroup != layers.Cgroup || pod.layers.Runtime != layers.Runtime {
		pod.usage = nil
	}
	pod.layers = layers
	pod.judgeAt = p.now
	p.clues.Remove(pod.clues)
	pod.clues = verify.CluesIn(layers, stated, verify.Past{Requests: pod.requests})
	p.clues.Add(pod.clues)
	if !stated.Sees.API {
		return
	}
	p.notePresence(pod, layers.Object)
	if layers.Object != nil && p.sizes().Learn(layers.Object) {
		p.sizesChanged = true
	}
	switch isOrphan := layers.Object == nil && layers.HasProcesses(); {
	case !isOrphan:
		pod.orphaned = nil
	case pod.orphaned == nil:
		usage, _ := p.options.Cgroups.Usage(layers.Cgroup.Path)
		pod.orphaned = &verify.Sighting{Memory: actuals.Bytes(usage.Memory)}
		// What was so at the first look has been so for nobody knows how long.
		if p.clock.hasLooked {
			pod.orphaned.Since = p.now
		}
	}
}

// past returns what verify may know of a pod's earlier passes.
func (p pass) past(pod *trackedPod) verify.Past {
	past := pod.settler.Past(pod.layers.HasCurrentRecords())
	if p.options.Mode == Recording {
		past.IsConfirmed = nil
	}
	past.Requests = pod.requests
	past.FirstMemoryLimit = pod.firstMemoryLimit
	if pod.orphaned != nil {
		past.Orphaned = *pod.orphaned
	}
	if pod.layers.Object != nil {
		past.Replacement = p.sizes().Of(pod.layers.Object)
	}
	return past
}

// judge gives a pod a new result, and notes the values that have changed.
func (p pass) judge(pod *trackedPod) {
	past := p.past(pod)
	asked := stamps{}
	past.Age = func(stamp time.Time) time.Duration { return p.clock.age(stamp, pod.stamps, asked) }
	pod.previous = cmp.Or(pod.result, pod.previous)
	pod.result = verify.JudgePod(pod.layers, p.facts, past, p.now)
	if pod.result == nil || !p.facts.Sees.API {
		return
	}
	pod.stamps = asked
	pod.rememberSizes()
	pod.keepInheritedStarts()
	p.recordKills(pod)
	if pod.wasSeenInAPI() {
		p.recordValues(pod.previous, pod.result)
	}
}

func (pod *trackedPod) rememberSizes() {
	object := pod.layers.Object
	if object != nil && object.Generation == 1 {
		pod.firstMemoryLimit = pod.result.Allocated.Limits.Memory
	}
	requests := make(map[string]verify.PastRequests, len(pod.result.Containers))
	for i := range pod.result.Containers {
		container := &pod.result.Containers[i]
		if request := container.Allocated.Requests.CPU; !request.IsAbsent() && container.ID != "" {
			requests[container.ID] = verify.PastRequests{Last: request, Before: pod.requests[container.ID].Previous(request)}
		}
	}
	pod.requests = requests
}

// conclude names the causes of a new result's findings, and works out which have started and ended.
func (p pass) conclude(pod *trackedPod, nodeSums verify.Sums) {
	pod.judgeAt = time.Time{}
	result := pod.result
	if result == nil {
		p.endWhatCouldBeSeen(pod)
		return
	}
	p.diagnose(pod, nodeSums)
	outcome := pod.settler.Update(settle.Verdict{
		At: p.now, Findings: result.Findings, Suspects: result.Suspects, CouldSee: result.CouldSee,
		WasResized: pod.previous != nil && !haveSameAllocation(pod.previous, result), IsFirstSight: !p.wasInSight,
	})
	result.Findings = outcome.Findings
	p.settleInherited(pod, outcome.Findings, result.Suspects, result.CouldSee)
	p.recordOutcome(outcome)
	p.changes.Judged = append(p.changes.Judged, result)

	pod.previous = nil
	pod.judgeAt = pod.settler.NextVerdict(p.now)
	if result.JudgeAgainIn > 0 {
		pod.judgeAt = settle.Earlier(pod.judgeAt, p.now.Add(result.JudgeAgainIn))
	}
}

// diagnose reads the counters that a cause can depend on. While it follows a node it reads only those of a pod with
// a finding above info, as the kernel has to gather them from every CPU.
func (p pass) diagnose(pod *trackedPod, nodeSums verify.Sums) {
	result := pod.result
	isOneReport := p.options.Mode == Once || p.options.Mode == Recording
	hasUnexpected := slices.ContainsFunc(result.Findings, func(finding *verify.Finding) bool { return finding.Class() != reason.Expected })
	if !isOneReport && !hasUnexpected {
		return
	}
	needsUsage := isOneReport || slices.ContainsFunc(result.Findings, (*verify.Finding).IsAlarm)
	if !needsUsage {
		pod.usage = nil
	} else if pod.usage == nil {
		pod.usage = p.readUsage(result.CgroupPaths())
	}
	past := p.past(pod)
	past.Timeline = p.options.History.Latest(pod.uid, changesForACause)
	result.Diagnose(p.facts, past, pod.usage, nodeSums)
}

func (p pass) readUsage(paths []string) map[string]cgroup.Usage {
	usage := map[string]cgroup.Usage{}
	for _, path := range paths {
		// A cgroup that has gone has no counters, and the finding stands without them.
		if used, err := p.options.Cgroups.Usage(path); err == nil {
			usage[path] = used
		}
	}
	return usage
}

// changesForACause bounds the work for a pod whose value flaps, which is diagnosed at every turn.
const changesForACause = 64

// endWhatCouldBeSeen is for a pod that has no result. Its findings have ended only if their layers were read.
func (p pass) endWhatCouldBeSeen(pod *trackedPod) {
	sees := p.facts.Sees
	couldSee := func(finding *verify.Finding) bool {
		return sees.API && (sees.Kernel || finding.Class() == reason.Resize)
	}
	p.settleInherited(pod, nil, nil, couldSee)
	p.recordOutcome(pod.settler.Update(settle.Verdict{At: p.now, CouldSee: couldSee, WasResized: sees.API}))
}

// remove forgets a pod that no layer has, once its findings have ended.
func (p pass) remove(pod *trackedPod) {
	pod.previous = cmp.Or(pod.result, pod.previous)
	pod.result = nil
	pod.wantsReread = false
	if p.facts.Sees.API {
		p.notePresence(pod, nil)
	}
	p.endWhatCouldBeSeen(pod)
	if !p.facts.Sees.API || pod.settler.HasOpenFindings() {
		return
	}
	delete(p.pods, pod.uid)
	p.changes.Gone = append(p.changes.Gone, pod.uid)
	if p.sizes().Forget(pod.uid) {
		p.sizesChanged = true
	}
}

func haveSameAllocation(a, b *verify.Pod) bool {
	return a.Allocated == b.Allocated &&
		slices.EqualFunc(a.Containers, b.Containers, func(x, y report.Container) bool { return x.Allocated == y.Allocated })
}
