package reassert

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

const (
	// maxTries bounds a fight with a writer that nobody declared. A repair that works counts too.
	maxTries     = 3
	firstBackOff = 30 * time.Second
	// forgetAfter is how long a container must be right before its tries count anew.
	forgetAfter = time.Hour
	// maxRecordAge is how old the runtime's record may be for a repair to be decided on it.
	maxRecordAge = 10 * time.Second
)

// Runtime applies a container's recorded resources again.
type Runtime interface {
	Reapply(ctx context.Context, containerID string) error
}

// Auto repairs what each report shows. It is not safe for concurrent use.
type Auto struct {
	Runtime Runtime
	// DryRun announces the repairs, and makes none.
	DryRun bool
	// Announce is called once for each outcome.
	Announce func(report.Repair)
	// Reread has a pod read afresh, and judged again for the next report.
	Reread func(types.UID)

	// containers is by container ID.
	containers map[string]*attempts
}

// attempts is what has been done about one container.
type attempts struct {
	tries             int
	nextTry, lastSeen time.Time
	// made awaits the next report, and announced is the last outcome.
	made      *report.Repair
	announced report.Outcome
}

// Update takes the next report. It makes one repair at most, so that each is decided on a reading that is only moments old.
func (a *Auto) Update(ctx context.Context, r *track.Result) {
	if a.containers == nil {
		a.containers = map[string]*attempts{}
	}
	maps.DeleteFunc(a.containers, func(_ string, past *attempts) bool { return r.At.Sub(past.lastSeen) > forgetAfter })
	for _, past := range a.containers {
		if past.made != nil {
			a.announce(past, Conclude(*past.made, r.Pod(past.made.UID)))
			past.made = nil
		}
	}
	hasActed := false
	for _, pod := range r.Pods {
		for _, repair := range Plan(pod, r.Runtime) {
			past := a.consider(pod, repair, r.At)
			if past == nil || hasActed {
				continue
			}
			hasActed = true
			if pod.JudgedAt.Equal(r.At) && r.At.Sub(pod.Observed.Runtime.ReadAt) < maxRecordAge {
				a.try(ctx, past, repair)
			}
			// This gives either the result of the repair, or a reading fresh enough to decide on it.
			a.Reread(pod.UID)
		}
	}
}

// consider announces a repair that will not be made. It returns nil unless the repair is due.
func (a *Auto) consider(pod *track.JudgedPod, repair report.Repair, now time.Time) *attempts {
	// A declared writer's change is meant, so there is nothing to refuse. Records that are on their way may yet allow the repair.
	awaitsRecords := pod.Observed.Runtime != nil && pod.Observed.Runtime.IsStale
	if !mismatchOf(pod, repair.Container).IsAlarm() || awaitsRecords {
		return nil
	}
	if a.containers[repair.ContainerID] == nil {
		a.containers[repair.ContainerID] = &attempts{}
	}
	past := a.containers[repair.ContainerID]
	past.lastSeen = now
	if past.tries == maxTries {
		repair.Outcome = report.Refused
		repair.Message = fmt.Sprintf("giving up after %d tries", maxTries)
	}
	if repair.Outcome == report.Refused || a.DryRun {
		if past.announced != repair.Outcome {
			a.announce(past, repair)
		}
		return nil
	}
	if now.Before(past.nextTry) {
		return nil
	}
	return past
}

func (a *Auto) try(ctx context.Context, past *attempts, repair report.Repair) {
	past.nextTry = time.Now().Add(firstBackOff << past.tries)
	past.tries++
	if err := a.Runtime.Reapply(ctx, repair.ContainerID); err != nil {
		repair.Outcome = report.Failed
		repair.Message = err.Error()
		a.announce(past, repair)
		return
	}
	past.made = &repair
}

func (a *Auto) announce(past *attempts, repair report.Repair) {
	past.announced = repair.Outcome
	a.Announce(repair)
}
