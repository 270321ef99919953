package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
)

const (
	// A watch shows changes to the pods. All else is read again after each round, and the rounds grow longer.
	firstRound   = 2 * time.Second
	longestRound = 15 * time.Second
	// reportPatience is how long the wait goes on when it is not set up to give a verdict, as that may be about to change.
	reportPatience = 30 * time.Second
)

// Outcome is how a wait ended.
type Outcome int

// The outcomes. The zero Outcome is that of a wait that goes on.
const (
	undecided Outcome = iota
	Enforced
	NotEnforced
	CannotTell
)

// Waiter waits until the kernel enforces the present spec of the selected pods.
type Waiter struct {
	Cluster Cluster
	// Timeout is 0 to look only once.
	Timeout time.Duration
	// Progress learns of the pods at each change.
	Progress func(Result)

	pods *podSet
	// answers has the pods on which an agent gave a verdict when it was last asked.
	answers   map[types.UID]Pod
	mayNotAsk bool
	// unreportedSince is when only unreported pods were left to wait for, or zero if others are left too.
	unreportedSince time.Time
}

// Wait returns how the wait ended, and the pods at that time. Every outcome rests on a fresh read, never on the watch alone.
func (w *Waiter) Wait(ctx context.Context) (Outcome, Result, error) {
	waiting, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	w.pods = &podSet{source: w.Cluster, skips: isEnding}
	if err := w.pods.read(ctx); err != nil {
		return CannotTell, Result{}, err
	}
	var readErr error
	for round := firstRound; ; round = min(2*round, longestRound) {
		if readErr == nil {
			outcome, result := w.decide(waiting.Err() != nil)
			if outcome != undecided {
				return outcome, result, nil
			}
			w.Progress(result)
		}
		w.answers = nil
		if !w.pods.follow(waiting, round, w.seemsDecided) {
			w.askAgents(waiting)
		}
		readErr = w.pods.read(ctx)
		if readErr != nil && (waiting.Err() != nil || isLasting(readErr)) {
			return CannotTell, Result{}, readErr
		}
	}
}

// isLasting reports whether a failure to read is one that trying again does not cure.
func isLasting(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

func (w *Waiter) seemsDecided() bool {
	outcome, result := w.decide(false)
	w.Progress(result)
	return outcome != undecided
}

// askAgents asks about the pods that the API server has no verdict on, if the user may. The read that follows shows
// whether a pod is still at the generation that the answer is about.
func (w *Waiter) askAgents(ctx context.Context) {
	if w.mayNotAsk || ctx.Err() != nil {
		return
	}
	open := slices.DeleteFunc(w.pods.all(), func(pod Pod) bool { return pod.State != actuals.Unknown || pod.Reason == NotRunning })
	w.mayNotAsk = errors.Is(askAgents(ctx, w.Cluster, open, len(open)), cluster.ErrMayNotConsult)
	w.answers = map[types.UID]Pod{}
	for _, pod := range open {
		// A report is also OK where there was nothing to compare, or where a known writer has changed a value.
		if pod.Report != nil && (pod.isHopeless || (pod.State == actuals.OK && pod.Report.Pods[0].Enforced)) {
			pod.Report = nil
			pod.NodeReport = nil
			w.answers[pod.UID] = pod
			w.unreportedSince = time.Time{}
		}
	}
}

func (w *Waiter) result() Result {
	pods := w.pods.all()
	for i, pod := range pods {
		answer, isAnswered := w.answers[pod.UID]
		if isAnswered && answer.Generation == pod.Generation && pod.State == actuals.Unknown {
			pods[i] = answer
		}
	}
	return ResultOf(pods)
}

// tally counts the pods by what they mean for a wait.
type tally struct {
	enforced, hopeless int
	// behind counts the pods that are known not to have their size yet, and unreported those on which no verdict is to be expected.
	behind, unreported int
}

func tallyOf(pods []Pod) tally {
	var t tally
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.State == actuals.OK:
			t.enforced++
		case pod.isHopeless:
			t.hopeless++
		case pod.State != actuals.Unknown || pod.Reason == NotRunning:
			t.behind++
		case pod.Reason == NotReported || pod.Reason == AgentUnknown:
			t.unreported++
		}
	}
	return t
}

// decide returns the outcome that the pods give now, with a message that says why.
func (w *Waiter) decide(isTimeUp bool) (Outcome, Result) {
	result := w.result()
	total := len(result.Pods)
	count := tallyOf(result.Pods)
	isWhole := total >= w.pods.listing.Replicas && !w.pods.listing.ControllerLags
	result.Message = fmt.Sprintf("the kernel enforces the spec of %d of %d pods", count.enforced, max(total, w.pods.listing.Replicas))
	if w.pods.listing.ControllerLags {
		result.Message += ", and their controller has not seen the workload's latest spec"
	}

	onlyUnreportedLeft := isWhole && count.unreported > 0 && count.enforced+count.unreported == total
	if !onlyUnreportedLeft {
		w.unreportedSince = time.Time{}
	} else if w.unreportedSince.IsZero() {
		w.unreportedSince = time.Now()
	}
	isNoReportComing := onlyUnreportedLeft && time.Since(w.unreportedSince) >= reportPatience

	switch {
	case count.hopeless > 0:
		return NotEnforced, result.saying("Failed")
	case total == 0 && (isWhole || w.pods.listing.IsOnePod):
		result.Message = errNoPods(w.Cluster).Error() + " that has not ended"
		return CannotTell, result.saying("Cannot tell")
	case count.enforced == total && isWhole:
		return Enforced, result.saying("Enforced")
	case isTimeUp && (count.behind > 0 || !isWhole):
		return NotEnforced, result.saying("Timed out")
	case isTimeUp || isNoReportComing:
		return CannotTell, result.saying("Cannot tell")
	default:
		return undecided, result.saying("Waiting")
	}
}

func (r Result) saying(outcome string) Result {
	r.Message = outcome + ": " + r.Message
	return r
}
