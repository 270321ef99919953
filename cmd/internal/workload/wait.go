package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/cluster"
)

const (
	// A watch shows changes to the pods. The workload and the Nodes are read again after each round, and the rounds grow longer.
	firstRound   = 2 * time.Second
	longestRound = 15 * time.Second
	// reportPatience is how long a pod that was never resized is given to get a condition, as it does with podConditions=all.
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
	Cluster   Cluster
	Selection cluster.Selection
	// Timeout is 0 to look only once.
	Timeout time.Duration
	// Progress learns of the pods at each change.
	Progress func(Result)

	scope   cluster.Scope
	version string
	nodes   *nodeCache
	pods    map[types.UID]Pod
	// checked has the pods on which an agent gave a verdict when it was asked.
	checked       map[types.UID]Pod
	execForbidden bool
	// unreportedSince is when only unreported pods were left to wait for, or zero if others are left too.
	unreportedSince time.Time
}

// Wait returns how the wait ended, and the pods at that time. Every outcome rests on a fresh read, never on the watch alone.
func (w *Waiter) Wait(ctx context.Context) (Outcome, Result, error) {
	waiting, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	w.checked = map[types.UID]Pod{}
	if err := w.read(ctx); err != nil {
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
		if !w.follow(waiting, round) {
			w.askAgents(waiting)
		}
		readErr = w.read(ctx)
		if readErr != nil && (waiting.Err() != nil || isLasting(readErr)) {
			return CannotTell, Result{}, readErr
		}
	}
}

// isLasting reports whether a failure to read is one that trying again does not cure.
func isLasting(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// read replaces all that is known of the pods. If it fails, it changes nothing.
func (w *Waiter) read(ctx context.Context) error {
	scope, err := w.Cluster.Resolve(ctx, w.Selection)
	if err != nil {
		return err
	}
	nodes := newNodeCache(w.Cluster)
	pods := map[types.UID]Pod{}
	version, err := w.Cluster.EachPod(ctx, scope, func(object *corev1.Pod) (err error) {
		if !isEnding(object) {
			pods[object.UID], err = nodes.judge(ctx, object)
		}
		return err
	})
	if err != nil {
		return err
	}
	w.scope = scope
	w.version = version
	w.nodes = nodes
	w.pods = pods
	return nil
}

// follow applies changes to the pods for one round. It returns early, with true, once they seem to decide the wait.
func (w *Waiter) follow(ctx context.Context, round time.Duration) (seemsDecided bool) {
	ctx, cancel := context.WithTimeout(ctx, round)
	defer cancel()
	// If the watch fails, or the user may not watch, the read after each round still finds the changes.
	_ = w.Cluster.WatchPods(ctx, w.scope, w.version, func(change cluster.PodChange) bool {
		w.version = change.Pod.ResourceVersion
		if change.Gone || isEnding(change.Pod) {
			delete(w.pods, change.Pod.UID)
		} else {
			w.pods[change.Pod.UID] = judge(change.Pod, w.nodes.views[change.Pod.Spec.NodeName])
		}
		outcome, result := w.decide(false)
		w.Progress(result)
		seemsDecided = outcome != undecided
		return !seemsDecided
	})
	if !seemsDecided {
		<-ctx.Done()
	}
	return seemsDecided
}

// askAgents has the agents check the pods that the API server has no verdict on, if the user may exec into them.
// The read that follows shows whether a pod is still at the generation that it had before the check.
func (w *Waiter) askAgents(ctx context.Context) {
	if w.execForbidden || ctx.Err() != nil {
		return
	}
	open := slices.DeleteFunc(w.result().Pods, func(pod Pod) bool { return pod.State != actuals.Unknown || pod.Reason == NotRunning })
	reports, err := checkNodes(ctx, w.Cluster, nodesOf(open, mostChecks))
	w.execForbidden = apierrors.IsForbidden(err)
	for _, pod := range open {
		if reports[pod.Node] == nil {
			continue
		}
		pod = pod.withReport(reports[pod.Node])
		if pod.isProven() || pod.isHopeless {
			pod.Report = nil
			pod.NodeReport = nil
			w.checked[pod.UID] = pod
			w.unreportedSince = time.Time{}
		}
	}
}

// isProven reports whether the agent's report shows that the kernel has the pod's spec. A report is also OK where
// there was nothing to compare, or where a known writer has changed a value.
func (p Pod) isProven() bool {
	if p.Report == nil || p.State != actuals.OK {
		return false
	}
	for _, finding := range p.Report.Findings {
		if finding.KnownWriter != "" {
			return false
		}
	}
	coverage := p.Report.Coverage
	return coverage.Running > 0 && coverage.Checked == coverage.Running
}

func (w *Waiter) result() Result {
	pods := slices.Collect(maps.Values(w.pods))
	for i, pod := range pods {
		checked, isChecked := w.checked[pod.UID]
		if isChecked && checked.Generation == pod.Generation && pod.State == actuals.Unknown {
			pods[i] = checked
		}
	}
	return ResultOf(pods)
}

// tally counts the pods by what they mean for a wait.
type tally struct {
	enforced, hopeless int
	// behind counts the pods that are known not to have their size yet, and unreported those that are NotReported.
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
		case pod.Reason == NotReported:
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
	isWhole := total >= w.scope.Replicas && !w.scope.ControllerLags
	result.Message = fmt.Sprintf("the kernel enforces the spec of %d of %d pods", count.enforced, max(total, w.scope.Replicas))
	if w.scope.ControllerLags {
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
	case total == 0 && isWhole:
		result.Message = errNoPods(w.Selection).Error() + " that has not ended"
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
