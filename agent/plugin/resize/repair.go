package resize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// takeBackPatience is how long a repair goes on after an interrupt, to give the pod its own spec again.
const takeBackPatience = 10 * time.Second

// Repair is the mending of one pod. Its Container is empty unless all the faults are in one.
type Repair struct {
	report.Repair
	// Code says why it is refused.
	Code kubelet.Code `json:"code,omitempty"`

	nudge *proposal
}

// RepairPlan is what `reassert` has found in the selected pods.
type RepairPlan struct {
	// Repairs has one for each pod with a wrong value: Planned, or Refused with the reason.
	Repairs []*Repair
	// Others has the verdicts on the rest.
	Others []verdict.PodResult
}

// PlanRepairs changes nothing. It fails if the user may not resize.
func PlanRepairs(ctx context.Context, source *cluster.Selected) (RepairPlan, error) {
	pods, err := gatherSelected(ctx, source)
	if err != nil {
		return RepairPlan{}, err
	}
	plan := RepairPlan{Repairs: []*Repair{}}
	facts := newFacts(source.Cluster)
	for _, known := range pods {
		said := verdict.Of(*known)
		faults, isWhole := known.Differences()
		if said.Answer == verdict.Enforced || said.Answer == verdict.CannotTell || (isWhole && len(faults) == 0) {
			plan.Others = append(plan.Others, said)
			continue
		}
		repair := &Repair{Repair: report.Repair{Namespace: said.Namespace, Pod: said.Name, UID: said.UID, Container: containerOf(faults)}}
		objections := checkMendable(known.Pod, faults, isWhole)
		if len(objections) == 0 {
			if repair.nudge, objections, err = chooseNudges(ctx, facts, *known, faults); err != nil {
				return RepairPlan{}, err
			}
		}
		repair.Outcome = report.Planned
		repair.Message = "pass --yes to have kubelet write its cgroups again, by a small resize and back"
		if len(objections) > 0 {
			repair.refuse(objections[0])
		}
		plan.Repairs = append(plan.Repairs, repair)
	}
	return plan, nil
}

func (r *Repair) refuse(objection Objection) {
	r.Outcome = report.Refused
	r.Code = objection.Code
	r.Message = objection.String()
}

func containerOf(faults []actuals.Difference) string {
	if len(faults) == 0 || slices.ContainsFunc(faults, func(f actuals.Difference) bool { return f.Container != faults[0].Container }) {
		return ""
	}
	return faults[0].Container
}

// checkMendable objects where no resize would leave the pod with its allocated values.
func checkMendable(pod *corev1.Pod, faults []actuals.Difference, isWhole bool) []Objection {
	if !isWhole {
		return object(FaultUnseen, "its condition does not show all that is wrong")
	}
	for _, container := range kubelet.Containers(pod) {
		if container.RunsThroughout() && !container.IsRunning() {
			return object(WouldNotHelp, "container %s is not running, and kubelet then may not write the pod's cgroup", container.Name)
		}
	}
	for _, fault := range faults {
		switch field := report.Field(fault.Field); {
		case fault.KnownWriter != "":
			return undoesWriter(fault)
		case fault.Flapping:
			return object(Flapping, "something keeps changing its %s, and would again", field)
		case field != report.CPURequest && field != report.CPULimit && field != report.MemoryLimit:
			return object(WouldNotHelp, "a resize does not mend %s", field)
		case fault.Expected == actuals.Unlimited[actuals.Bytes]().String():
			return object(WouldNotHelp, "its %s should be lifted, and a resize lifts no limit", field)
		}
	}
	return nil
}

// Undo returns how to take the small resize back by hand.
func (r *Repair) Undo() Undo {
	return UndoOf(&Step{Namespace: r.Namespace, Name: r.Pod, Changes: changesOf(r.nudge.Before, r.nudge.After)})
}

// Reassert makes a planned repair, and sets its outcome. Once it has changed the pod, it changes it back even if ctx ends.
func (r *Resizer) Reassert(ctx context.Context, repair *Repair) {
	there := &write{resizer: r, pod: repair.nudge.Before, propose: again(repair.nudge)}
	err := there.run(ctx)
	if objections, isRefused := errors.AsType[refused](err); isRefused && !errors.Is(err, errUncertain) {
		repair.refuse(objections[0])
		return
	}
	switch {
	case errors.Is(err, errUncertain):
		err = fmt.Errorf("the pod may be left slightly larger, and the command above takes that back: %w", err)
	case err != nil:
		err = fmt.Errorf("the small resize was not made: %w", err)
	default:
		err = r.finishRepair(ctx, there)
	}
	repair.Outcome = report.Repaired
	repair.Message = "the kernel has the allocated values again, with no restart"
	if err != nil {
		repair.Outcome = report.Failed
		repair.Message = err.Error()
	}
}

// finishRepair waits for a small resize, takes it back, and proves the result.
func (r *Resizer) finishRepair(ctx context.Context, there *write) error {
	thereErr := r.awaitKubelet(ctx, new(goalOf(there.sent, there.stored)))
	back, err := r.takeBack(ctx, there.sent)
	if err != nil {
		return fmt.Errorf("the pod is left slightly larger, and the command above takes that back: %w", err)
	}
	if thereErr != nil {
		return fmt.Errorf("the small resize was taken back before it was done: %w", thereErr)
	}
	restored := goalOf(back.sent, back.stored)
	restored.before = there.sent.Before
	restored.mayStayDown = false
	restored.wasResized = true
	if err := r.awaitKubelet(ctx, &restored); err != nil {
		return fmt.Errorf("the pod has its own spec again, but kubelet has yet to take the small resize back: %w", err)
	}
	if result, err := r.prove(ctx, &restored); result != Enforced {
		return fmt.Errorf("after a small resize and back, %w", cmp.Or(err, errors.New("nothing could ask the kernel")))
	}
	return nil
}

// takeBack restores each value that a nudge has raised, and that nobody has changed since. It leaves all else as it is now.
func (r *Resizer) takeBack(interruptible context.Context, nudge *proposal) (*write, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interruptible))
	defer cancel()
	stop := context.AfterFunc(interruptible, func() { time.AfterFunc(takeBackPatience, cancel) })
	defer stop()
	back := &write{resizer: r, pod: nudge.Before, force: true}
	back.propose = func(ctx context.Context, facts *facts, known verdict.Evidence) (*proposal, error) {
		asked := known.Pod.DeepCopy()
		for _, change := range changesOf(nudge.Before, nudge.asked) {
			for _, container := range predict.Containers(asked) {
				if container.Name == change.Container {
					predict.Set(&container.Resources, change.oldWhere(kubelet.ResourcesOf(&container.Resources)))
				}
			}
		}
		proposed, err := facts.propose(ctx, takingBack, known, asked)
		if err != nil {
			return nil, err
		}
		return proposed, facts.predict(ctx, proposed)
	}
	return back, back.run(ctx)
}
