package track

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/diagnose"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/totals"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/verify"
)

// trackedPod is all that is remembered about one pod.
type trackedPod struct {
	uid    types.UID
	layers *observation.PodLayers
	clues  []verify.Clue
	// isGone says that the last pass did not have the pod.
	isGone bool

	// result is nil if there is nothing to report. last is the latest one that was not nil.
	result, last *JudgedPod
	sums         totals.Sums
	demand       verify.Demand
	summary      summary
	hasAlarm     bool
	// judgeAt is when the result runs out, or zero if it holds until a layer changes.
	judgeAt     time.Time
	wantsReread bool
	settler     settle.Settler

	// dependsOnNeighbours says that neighbours is kept up to date.
	dependsOnNeighbours bool
	neighbours          verify.Neighbours

	stamps           stamps
	requests         map[string]verify.PastRequests
	firstMemoryLimit actuals.Value[actuals.Bytes]
	// orphaned is nil unless the pod has processes and no Pod.
	orphaned *verify.Sighting

	// inAPI names the pod if the API had it at the last look.
	inAPI observation.PodRef
	kills verify.KillLog
	// inherited has the findings that an earlier agent left open, until they are confirmed or have ended.
	inherited []*verify.Candidate
}

// wasSeenInAPI reports whether the last result can be compared with one that has the API.
func (pod *trackedPod) wasSeenInAPI() bool { return pod.last != nil && pod.last.Seen.API }

func (pod *trackedPod) isDue(now time.Time) bool {
	return !pod.judgeAt.IsZero() && !pod.judgeAt.After(now)
}

// isAtRest reports whether there is nothing to do about the pod until one of its layers changes.
func (pod *trackedPod) isAtRest() bool {
	return pod.judgeAt.IsZero() && !pod.wantsReread && !pod.hasAlarm && !pod.dependsOnNeighbours && pod.settler.NextReread().IsZero()
}

// setLayers takes a pod that has changed.
func (p pass) setLayers(pod *trackedPod, layers *observation.PodLayers) {
	pod.layers = layers
	pod.judgeAt = p.now
	pod.dependsOnNeighbours = p.stated.Sees.API && verify.DependsOnNeighbours(layers)
	pod.neighbours = verify.Neighbours{}
	if !p.stated.Sees.API {
		return
	}
	p.notePresence(pod, layers.Object)
	if layers.Object != nil && p.sizes().Learn(layers.Object) {
		p.sizesChanged = true
	}
	if layers.Object != nil && p.sizes().Infer(layers.Object, layers.Containers()) {
		p.sizesChanged = true
	}
	switch isOrphan := layers.Object == nil && layers.HasProcesses(); {
	case !isOrphan:
		pod.orphaned = nil
	case pod.orphaned == nil:
		usage, _ := layers.Usage(layers.Cgroup.Path)
		pod.orphaned = &verify.Sighting{Memory: actuals.Bytes(usage.Memory)}
		// What was so at the first look has been so for nobody knows how long.
		if p.clock.hasLooked {
			pod.orphaned.Since = p.now
		}
	}
}

// newCheck joins a pod's layers with what earlier passes know about it.
func (p pass) newCheck(pod *trackedPod) *verify.Check {
	past := verify.Past{Open: pod.settler.Open(), Requests: pod.requests, FirstMemoryLimit: pod.firstMemoryLimit, Neighbours: pod.neighbours}
	if pod.orphaned != nil {
		past.Orphaned = *pod.orphaned
	}
	if object := pod.layers.Object; object != nil && p.stated.Sees.API {
		p.addKillLog(&past, pod)
		past.Replacement = p.sizes().Of(object)
		pod.stamps = p.clock.place(verify.Stamps(object), pod.stamps)
		past.Ages = p.clock.ages(pod.stamps)
	}
	return verify.NewCheck(pod.layers, p.stated, past, p.now)
}

func (p pass) addKillLog(past *verify.Past, pod *trackedPod) {
	past.KillLog = pod.kills
	if !pod.kills.HasLooked() {
		past.Timeline = p.options.History.Of(pod.uid)
		past.KillLog = pod.kills.WithRecorded(past.Timeline)
		past.WasUnwatched = !p.clock.hasLooked
	}
	if p.options.Writes != nil {
		past.LastWrite = p.lastLimitWrite
	}
}

// judge takes one pod through the stages.
func (p pass) judge(pod *trackedPod, check *verify.Check) {
	pod.judgeAt = time.Time{}
	verdict := check.Judge(p.facts)
	if verdict == nil {
		p.loseResult(pod)
		return
	}
	p.record(verdict.Kills...)
	outcome := p.settle(pod, verdict)
	p.recordValues(pod, verdict)
	timeline := p.timelineFor(verdict, outcome.Findings)
	findings := outcome.Complete(diagnose.Pod(verdict, outcome.Findings, timeline))
	completed := *verdict
	completed.Pod = diagnose.Entry(verdict, timeline)
	pod.sums = totals.Pod(&completed, outcome.Findings, outcome.Suspects)

	enforcement := verdict.Enforcement(outcome.Findings, outcome.Suspects)
	if enforcement.Status == verify.NotChecked {
		enforcement.Finding = diagnose.Pod(verdict, []*verify.Candidate{verdict.NotChecked}, nil)[0]
	}
	completed.Enforced = enforcement.Status == verify.Enforced
	pod.result = &JudgedPod{Pod: completed.Pod, Observed: pod.layers, JudgedAt: p.now, Seen: verdict.Seen, Findings: findings, Enforcement: enforcement}
	p.recordOutcome(outcome)
	p.changes.Judged = append(p.changes.Judged, pod.result)
	pod.remember(verdict, p.now)
}

func (p pass) settle(pod *trackedPod, verdict *verify.PodResult) settle.Outcome {
	candidates := verify.Copies(verdict.Candidates)
	pod.keepInheritedStarts(candidates)
	outcome := pod.settler.Update(settle.Input{
		At: p.now, Candidates: candidates, Generation: verdict.Generation, CouldSee: verdict.CouldSee,
		HasCurrentRecords: verdict.Seen.Runtime, WasResized: pod.last != nil && !haveSameAllocation(&pod.last.Pod, &verdict.Pod),
		IsFirstSight: !p.wasInSight, IsFinal: p.options.Mode == Recording,
	})
	p.settleInherited(pod, outcome, verdict.CouldSee)
	return outcome
}

// timelineFor returns no history for a pod that has nothing to explain, as nearly all have not.
func (p pass) timelineFor(verdict *verify.PodResult, findings []*verify.Candidate) []report.Change {
	// This bounds the work for a pod whose value flaps, which is diagnosed at every turn.
	const changesForACause = 64
	lacksFirstSize := func(run verify.Run) bool { return run.Runtime == nil || run.Runtime.Creation == nil }
	needsHistory := slices.ContainsFunc(findings, (*verify.Candidate).IsWrongValue) || (verdict.Generation > 1 && slices.ContainsFunc(verdict.Runs, lacksFirstSize))
	if !needsHistory {
		return nil
	}
	return p.options.History.Latest(verdict.UID, changesForACause)
}

// remember keeps what later passes need of a verdict.
func (pod *trackedPod) remember(verdict *verify.PodResult, now time.Time) {
	pod.last = pod.result
	pod.demand = verdict.Demand
	pod.summary = summaryOf(pod.result.Findings)
	pod.hasAlarm = slices.ContainsFunc(pod.result.Findings, (*report.Finding).IsAlarm)
	pod.judgeAt = pod.settler.NextVerdict(now)
	if verdict.JudgeAgainIn > 0 {
		pod.judgeAt = settle.Earlier(pod.judgeAt, now.Add(verdict.JudgeAgainIn))
	}
	if !verdict.Seen.API {
		return
	}
	pod.kills = verdict.KillLog
	if verdict.Generation == 1 {
		pod.firstMemoryLimit = verdict.Allocated.Limits.Memory
	}
	requests := make(map[string]verify.PastRequests, len(verdict.Containers))
	for i := range verdict.Containers {
		container := &verdict.Containers[i]
		if request := container.Allocated.Requests.CPU; !request.IsAbsent() && container.ID != "" {
			requests[container.ID] = verify.PastRequests{Last: request, Before: pod.requests[container.ID].Previous(request)}
		}
	}
	pod.requests = requests
}

// loseResult is for a pod that has none any more. Its findings have ended only if their layers were read.
func (p pass) loseResult(pod *trackedPod) {
	pod.result = nil
	pod.hasAlarm = false
	sees := p.facts.Sees
	couldSee := func(finding *verify.Candidate) bool {
		return sees.API && (sees.Kernel || finding.Class() == actuals.Resize)
	}
	outcome := pod.settler.Update(settle.Input{At: p.now, CouldSee: couldSee, WasResized: sees.API})
	p.settleInherited(pod, outcome, couldSee)
	p.recordOutcome(outcome)
}

// remove forgets a pod that no layer has, once its findings have ended.
func (p pass) remove(pod *trackedPod) {
	pod.wantsReread = false
	if p.facts.Sees.API {
		p.notePresence(pod, nil)
	}
	p.loseResult(pod)
	if !p.facts.Sees.API || len(pod.settler.Open()) > 0 {
		return
	}
	delete(p.pods, pod.uid)
	p.changes.Gone = append(p.changes.Gone, pod.uid)
	if p.sizes().Forget(pod.uid) {
		p.sizesChanged = true
	}
}

func haveSameAllocation(a, b *report.Pod) bool {
	return a.Allocated == b.Allocated &&
		slices.EqualFunc(a.Containers, b.Containers, func(x, y report.Container) bool { return x.Allocated == y.Allocated })
}
