package cli

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/fakecluster"
)

var (
	simulationRuns = flag.Uint64("runs", 8*uint64(len(themes())), "how many scenarios the simulation has")
	simulationSeed = flag.Uint64("seed", 0, "the number of its first scenario")
)

// TestNoWriteDoesHarm runs resize and reassert on seeded scenarios, and holds what they say against the cluster's ledger.
func TestNoWriteDoesHarm(t *testing.T) {
	shell := newTerminal(t)
	statuses := map[int]int{}
	for seed := *simulationSeed; seed < *simulationSeed+*simulationRuns; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { statuses[simulate(t, shell, newScenario(seed))]++ })
		})
	}
	t.Logf("the exit statuses of the first runs: %v", statuses)
}

// simulate runs a scenario's command. After a failure it undoes that, or runs it again. It returns the first exit status.
func simulate(t *testing.T, shell terminal, s *scenario) int {
	t.Helper()
	first := attempt{T: t, scenario: s, shell: shell, title: "the first run"}
	first.run(s.args(), s.mustSucceed())
	switch {
	case first.status != 0 && s.random.IntN(2) == 0:
		first.checkUndo()
	case first.status != 0:
		for range 2 {
			again := attempt{T: t, scenario: s, shell: shell, title: "a later run"}
			again.run(s.args(), false)
		}
	}
	return first.status
}

// attempt is one run of a command in a scenario.
type attempt struct {
	*testing.T
	*scenario
	shell terminal
	title string

	ended
	// before has each pod's spec at the start, and ledger what has been done since.
	before map[*fakecluster.Pod][]fakecluster.Size
	ledger fakecluster.Ledger
	plan   []shownStep
}

// shownStep is one pod in the JSON of resize.
type shownStep struct {
	UID     string
	Changes []struct {
		Container string
		To        actuals.Resources
	}
	Restarts                   []string
	Outcome                    string
	Changed, CanEvict, Evicted bool
}

func (a *attempt) fail(format string, args ...any) {
	a.Helper()
	a.Errorf("%s: %s\nwith %v, rights %d: %s\n%s", a.title, fmt.Sprintf(format, args...), a.hazards, a.Rights, a.args(), a.stderr)
}

// execute runs a command, and then lets all that is under way come to its end. check is called as the command exits.
func (a *attempt) execute(args []string, check func()) {
	a.before = map[*fakecluster.Pod][]fakecluster.Size{}
	a.Do(func() {
		a.Ledger = fakecluster.Ledger{}
		for _, pod := range a.Pods {
			a.before[pod] = pod.Spec
		}
	})
	ctx, interrupt := context.WithCancel(a.Context())
	defer interrupt()
	start := time.Now()
	if a.signalAfter > 0 {
		defer time.AfterFunc(a.signalAfter, interrupt).Stop()
	}
	a.ended = a.shell.run(ctx, a.Cluster, args...)
	if late := time.Since(start) - a.signalAfter; a.signalAfter > 0 && late > 20*time.Second {
		a.fail("it went on for %s after the interrupt", late)
	}
	a.signalAfter = 0
	a.Do(check)
	time.Sleep(8 * time.Second)
	a.Do(func() { a.ledger = a.Ledger })
	for _, harm := range a.ledger.Harms {
		a.fail("%s", harm)
	}
}

func (a *attempt) run(args []string, mustSucceed bool) {
	a.execute(args, a.checkExitStatus)
	if mustSucceed && a.status != 0 {
		a.fail("it refused or failed with nothing in the way")
	}
	if len(a.ledger.Forced) > 0 && (!a.force || a.isRepair) {
		a.fail("without --force, %s", a.ledger.Forced[0])
	}
	isWrite := func(request string) bool {
		return strings.Contains(request, "/pods") && !strings.HasPrefix(request, "GET")
	}
	if a.dryRun == "client" && !a.isRepair && slices.ContainsFunc(a.ledger.Requests, isWrite) {
		a.fail("a dry run in the client sent a write")
	}
	if a.dryRun != "" && len(a.ledger.Writes)+len(a.ledger.Evicted) > 0 {
		a.fail("a dry run changed a pod")
	}
	if a.isRepair {
		a.checkRepair()
		return
	}
	var plan struct{ Pods []shownStep }
	if err := json.Unmarshal([]byte(a.stdout), &plan); err != nil && a.stdout != "" {
		a.fail("%v", err)
	}
	a.plan = plan.Pods
	a.checkAgainstPlan()
}

// checkExitStatus holds a status of 0 against the kernel.
func (a *attempt) checkExitStatus() {
	if a.status != 0 {
		return
	}
	for _, pod := range a.Pods {
		hasSpec := a.isRepair || overlaid(pod.Spec[0], a.wanted) == pod.Spec[0]
		isReal := a.dryRun == "" || a.isRepair
		switch _, wasThere := a.before[pod]; {
		case a.disturbed[pod] || (!wasThere && len(a.disturbed) > 0):
		case isReal && (!hasSpec || !pod.IsSettled() || (a.IsInstalled && !a.IsEnforced(pod))):
			a.fail("it succeeded, and %s lacks the size", pod.Name)
		case !isReal && !a.force && hasSpec && !pod.Node.IsAgentDead && pod.Containers[0].CPUMax != pod.Spec[0].CPULimit && a.IsReady(pod) && !a.toTemplate:
			a.fail("its dry run succeeded, and the kernel of %s lacks the size that its spec has", pod.Name)
		}
	}
}

func (a *attempt) stepOf(uid string) shownStep {
	if i := slices.IndexFunc(a.plan, func(step shownStep) bool { return step.UID == uid }); i >= 0 {
		return a.plan[i]
	}
	return shownStep{}
}

func (a *attempt) checkAgainstPlan() {
	for _, write := range a.ledger.Writes {
		step := a.stepOf(write.Pod.UID)
		shown := slices.Clone(write.From)
		for _, change := range step.Changes {
			requests, limits := change.To.Requests.Amounts(), change.To.Limits.Amounts()
			shown[slices.Index([]string{"app", "proxy"}, change.Container)] = fakecluster.Size{
				CPURequest: int64(requests.CPU), CPULimit: int64(limits.CPU), MemoryRequest: int64(requests.Memory), MemoryLimit: int64(limits.Memory),
			}
		}
		switch {
		case !slices.Equal(shown, write.To):
			a.fail("%s got %v, and the plan showed %v", write.Pod.Name, write.To, shown)
		case write.To[0] != overlaid(write.From[0], a.wanted), !a.force && !slices.Equal(write.To[1:], write.From[1:]):
			a.fail("%s got %v, which was not asked for", write.Pod.Name, write.To)
		case !step.Changed && slices.Contains(a.Pods, write.Pod):
			a.fail("it does not say that %s was changed", write.Pod.Name)
		}
	}
	for _, uid := range a.ledger.Evicted {
		if step := a.stepOf(uid); !step.CanEvict || !step.Evicted {
			a.fail("it does not say that %s is evicted", uid)
		}
	}
	for _, write := range a.ledger.Writes {
		step := a.stepOf(write.Pod.UID)
		// A prediction of failure shows no restart, and --force tries anyway.
		if slices.Contains(a.ledger.Restarted, write.Pod.UID) && len(step.Restarts) == 0 && !a.force && a.Workload.Usage < usualSize().MemoryLimit {
			a.fail("the plan did not show that %s restarts", write.Pod.Name)
		}
	}
}

// checkRepair wants each pod to have its own spec again. Only an API server or a kernel that is in the way excuses that.
func (a *attempt) checkRepair() {
	if len(a.ledger.Restarted)+len(a.ledger.Evicted) > 0 {
		a.fail("a repair took a pod down")
	}
	isExcused := slices.ContainsFunc(a.hazards, func(name string) bool {
		return slices.Contains([]string{"api-fault", "write-fault", "late-raise", "late-limit-range"}, name)
	})
	for _, pod := range a.changedPods() {
		if !isExcused || a.status == 0 || !strings.Contains(strings.Join(strings.Fields(a.stderr), " "), "left slightly larger") {
			a.fail("%s is left with %v", pod.Name, pod.Spec)
		}
	}
}

// changedPods returns those that still have a value of the command's in place of an old one.
func (a *attempt) changedPods() (changed []*fakecluster.Pod) {
	for _, pod := range a.Pods {
		for i, old := range a.before[pod] {
			now := pod.Spec[i]
			if now.MemoryRequest == othersRequest {
				old.MemoryRequest = othersRequest
			}
			// No resize removes a value that was added.
			if overlaid(now, old) != now && !slices.Contains(changed, pod) {
				changed = append(changed, pod)
			}
		}
	}
	return changed
}

var undoLine = regexp.MustCompile(`(?m)^(?:  |If this is cut short, run: )kubectl actuary (resize .*)$`)

// checkUndo pastes the printed commands, once the API server is well again and one of the pods may have gone.
func (a *attempt) checkUndo() {
	a.Do(func() {
		a.Calm()
		if changed := a.changedPods(); len(changed) > 1 && a.random.IntN(2) == 0 && !a.Workload.RestartsToResize {
			a.Delete(changed[0])
		}
	})
	time.Sleep(15 * time.Second)
	isAccepted := true
	for _, line := range undoLine.FindAllStringSubmatch(a.stderr, -1) {
		undo := attempt{T: a.T, scenario: a.scenario, shell: a.shell, title: a.title + ", undone by " + line[1]}
		undo.execute(append(strings.Fields(strings.ReplaceAll(line[1], "'", "")), "--timeout=20s", "--output=name"), func() {})
		isAccepted = isAccepted && undo.status == 0
		a.stderr += undo.stderr
	}
	// The guard holds for an undo too, so with these it may rightly refuse.
	isHeldUp := a.Workload.Usage > usualSize().MemoryLimit || slices.ContainsFunc(a.hazards, func(name string) bool {
		return !slices.Contains([]string{"api-fault", "write-fault", "signal", "deletion", "other-writer", "full-node", "quota", "below-usage"}, name)
	})
	isBroken := slices.ContainsFunc(a.Pods, func(pod *fakecluster.Pod) bool { return pod.IsSettled() && !a.IsEnforced(pod) })
	if left := a.changedPods(); len(left) > 0 && (isAccepted || (!isHeldUp && !isBroken)) {
		a.fail("after the undo, %s still has %v", left[0].Name, left[0].Spec)
	}
}
