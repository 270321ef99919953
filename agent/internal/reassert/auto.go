package reassert

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// maxTries bounds a fight with a writer that nobody declared. A repair that works counts too.
	maxTries     = 3
	firstBackOff = 30 * time.Second
	// forgetAfter is how long a container must be right before its tries count anew.
	forgetAfter = time.Hour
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

	containers map[string]*history
}

type history struct {
	tries           int
	nextTry, lastAt time.Time
	// made awaits the next report, and announced is the last outcome.
	made      *report.Repair
	announced report.Outcome
}

// Update takes the next report. It reports whether it made a repair, which the next report will judge.
func (a *Auto) Update(ctx context.Context, r *report.Report) (acted bool) {
	if a.containers == nil {
		a.containers = map[string]*history{}
	}
	now := time.Now()
	maps.DeleteFunc(a.containers, func(_ string, h *history) bool { return now.Sub(h.lastAt) > forgetAfter })
	for _, h := range a.containers {
		if h.made != nil {
			a.announce(h, Conclude(*h.made, r))
			h.made = nil
		}
	}
	for _, repair := range Plan(r) {
		h := a.containers[repair.ContainerID]
		if h == nil {
			h = &history{}
			a.containers[repair.ContainerID] = h
		}
		h.lastAt = now
		if h.tries == maxTries {
			repair.Outcome, repair.Message = report.Refused, fmt.Sprintf("giving up after %d tries", maxTries)
		}
		switch {
		case repair.Outcome == report.Refused || a.DryRun:
			if h.announced != repair.Outcome {
				a.announce(h, repair)
			}
		// One repair a pass, so that each is decided on a reading that is only moments old.
		case !acted && !now.Before(h.nextTry):
			acted = true
			a.try(ctx, h, repair)
		}
	}
	return acted
}

func (a *Auto) try(ctx context.Context, h *history, repair report.Repair) {
	h.nextTry, h.tries = time.Now().Add(firstBackOff<<h.tries), h.tries+1
	if err := a.Runtime.Reapply(ctx, repair.ContainerID); err != nil {
		repair.Outcome, repair.Message = report.Failed, err.Error()
		a.announce(h, repair)
		return
	}
	h.made = &repair
}

func (a *Auto) announce(h *history, repair report.Repair) {
	h.announced = repair.Outcome
	a.Announce(repair)
}
