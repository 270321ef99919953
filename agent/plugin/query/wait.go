package query

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

const (
	// A watch shows changes to the pods. All else is read again after each round, and the rounds grow longer.
	firstRound   = 2 * time.Second
	longestRound = 15 * time.Second
	// reportPatience is how long the wait goes on when it is not set up to give a verdict, as that may be about to change.
	reportPatience = 30 * time.Second
)

// Waiter waits until the kernel enforces the present spec of the selected pods.
type Waiter struct {
	Cluster Cluster
	// Timeout is 0 to look only once.
	Timeout time.Duration
	// Progress learns of the pods at each change.
	Progress func(verdict.Result)

	pods *podSet
	// readings has the reports that gave an answer on a pod, when its node was last asked.
	readings map[types.UID]verdict.Reading
	// unreportedSince is when only unreported pods were left to wait for, or zero if others are left too.
	unreportedSince time.Time
}

// Wait returns how the wait ended, and the pods at that time. Every outcome rests on a fresh read, never on the watch alone.
func (w *Waiter) Wait(ctx context.Context) (verdict.Answer, verdict.Result, error) {
	waiting, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	w.pods = &podSet{source: w.Cluster, skips: verdict.IsEnding, keepsOpen: true}
	if err := w.pods.read(ctx); err != nil {
		return verdict.CannotTell, verdict.Result{}, err
	}
	var readErr error
	for round := firstRound; ; round = min(2*round, longestRound) {
		if readErr == nil {
			outcome, result := w.decide(waiting.Err() != nil)
			if outcome != verdict.NotYet {
				return outcome, result, nil
			}
			w.Progress(result)
		}
		w.readings = nil
		if !w.pods.follow(waiting, round, w.seemsDecided) {
			w.askNodes(waiting)
		}
		readErr = w.pods.read(ctx)
		if readErr != nil && (waiting.Err() != nil || isLasting(readErr)) {
			return verdict.CannotTell, verdict.Result{}, readErr
		}
	}
}

// isLasting reports whether a failure to read is one that trying again does not cure.
func isLasting(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

func (w *Waiter) seemsDecided() bool {
	outcome, result := w.decide(false)
	w.Progress(result)
	return outcome != verdict.NotYet
}

// askNodes asks about the pods that the API server has no answer on, if the user may. The read that follows shows
// whether a pod is still at the generation that the report is about.
func (w *Waiter) askNodes(ctx context.Context) {
	var open []*verdict.Evidence
	for _, pod := range w.pods.pods {
		if pod.open != nil {
			open = append(open, pod.open)
		}
	}
	// A node that gives no answer leaves its pods as they are.
	_ = w.pods.gatherer.AskAgents(ctx, open)
	w.readings = map[types.UID]verdict.Reading{}
	for _, known := range open {
		if answer := verdict.Of(*known).Answer; answer == verdict.Enforced || answer == verdict.NotEnforced {
			w.readings[known.Pod.UID] = known.Reading
			w.unreportedSince = time.Time{}
		}
	}
}

func (w *Waiter) result() verdict.Result {
	pods := w.pods.all()
	for i, pod := range pods {
		reading, isAnswered := w.readings[pod.UID]
		if open := w.pods.pods[pod.UID].open; isAnswered && open != nil {
			open.Reading = reading
			pods[i].Verdict = verdict.Of(*open).Verdict
		}
	}
	return verdict.ResultOf(pods)
}

// tally counts the pods by their answers. unreported counts those on which none is to be expected.
func tally(pods []verdict.PodResult) (count map[verdict.Answer]int, unreported int) {
	count = map[verdict.Answer]int{}
	for i := range pods {
		count[pods[i].Answer]++
		if pods[i].Reason == verdict.NotReported || pods[i].Reason == verdict.AgentUnknown {
			unreported++
		}
	}
	return count, unreported
}

// decide returns the answer that the pods give now, with a message that says why. It is NotYet while the wait goes on.
func (w *Waiter) decide(isTimeUp bool) (verdict.Answer, verdict.Result) {
	result := w.result()
	total := len(result.Pods)
	count, unreported := tally(result.Pods)
	enforced := count[verdict.Enforced]
	isWhole := total >= w.pods.listing.Replicas && !w.pods.listing.ControllerLags
	result.Message = fmt.Sprintf("the kernel enforces the spec of %d of %d pods", enforced, max(total, w.pods.listing.Replicas))
	if w.pods.listing.ControllerLags {
		result.Message += ", and their controller has not seen the workload's latest spec"
	}

	onlyUnreportedLeft := isWhole && unreported > 0 && enforced+unreported == total
	if !onlyUnreportedLeft {
		w.unreportedSince = time.Time{}
	} else if w.unreportedSince.IsZero() {
		w.unreportedSince = time.Now()
	}
	isNoReportComing := onlyUnreportedLeft && time.Since(w.unreportedSince) >= reportPatience

	switch {
	case count[verdict.NotEnforced] > 0:
		return verdict.NotEnforced, saying(result, "Failed")
	case total == 0 && (isWhole || w.pods.listing.IsOnePod):
		result.Message = errNoPods(w.Cluster).Error() + " that has not ended"
		return verdict.CannotTell, saying(result, "Cannot tell")
	case enforced == total && isWhole:
		return verdict.Enforced, saying(result, "Enforced")
	case isTimeUp && (count[verdict.NotYet] > 0 || !isWhole):
		return verdict.NotEnforced, saying(result, "Timed out")
	case isTimeUp || isNoReportComing:
		return verdict.CannotTell, saying(result, "Cannot tell")
	default:
		return verdict.NotYet, saying(result, "Waiting")
	}
}

func saying(r verdict.Result, outcome string) verdict.Result {
	r.Message = outcome + ": " + r.Message
	return r
}
