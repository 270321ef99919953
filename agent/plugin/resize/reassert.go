package resize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/plugin/predict"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// Repair is the mending of one pod. Its Container is empty unless all the faults are in one.
type Repair struct {
	report.Repair
	// Code says why it is refused.
	Code predict.Code `json:"code,omitempty"`

	before, nudged *corev1.Pod
}

// PlanRepairs returns a repair for each of some pods that has a wrong value: Planned, or Refused with the reason.
// It changes nothing. It fails if the user may not resize.
func (r *Resizer) PlanRepairs(ctx context.Context, pods []verdict.PodResult) ([]*Repair, error) {
	repairs := []*Repair{}
	tried := &trial{source: r.Cluster}
	known := newNodes(r.Cluster)
	for _, pod := range pods {
		faults, objection := faultsOf(pod)
		if len(faults) == 0 && objection.Code == "" {
			continue
		}
		object, err := r.Cluster.Pod(ctx, pod.Namespace, pod.Name)
		if err != nil {
			return nil, err
		}
		repair := &Repair{Repair: report.Repair{Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, Container: containerOf(faults)}, before: object}
		if object.UID != pod.UID || object.Generation != pod.Generation {
			objection = note(BeingResized, "%v", errOvertaken)
		}
		if objection = cmp.Or(objection, objectionTo(object, faults)); objection.Code == "" {
			repair.nudged, objection, err = chooseNudges(object, faults, func(input *predict.Input) error {
				return cmp.Or(tried.dryRun(ctx, input), tried.missingRight(), known.fillIn(ctx, input))
			})
			if err != nil {
				return nil, err
			}
		}
		repair.Outcome = report.Refused
		repair.Code = objection.Code
		repair.Message = objection.Message
		if objection.Code == "" {
			repair.Outcome = report.Planned
			repair.Message = "pass --yes to have kubelet write its cgroups again, by a small resize and back"
		}
		repairs = append(repairs, repair)
	}
	return repairs, nil
}

func containerOf(faults []fault) string {
	if len(faults) == 0 || slices.ContainsFunc(faults, func(f fault) bool { return f.container != faults[0].container }) {
		return ""
	}
	return faults[0].container
}

// chooseNudges returns the pod with nudges that mend all its faults, or why there are none. fillIn completes the input of a prediction.
func chooseNudges(pod *corev1.Pod, faults []fault, fillIn func(*predict.Input) error) (*corev1.Pod, predict.Note, error) {
	nudged := pod
	var chosen []nudge
	// A fault of the pod has the fewer choices, and its nudge may mend a container too.
	faults = slices.SortedStableFunc(slices.Values(faults), func(a, b fault) int { return cmp.Compare(a.container, b.container) })
	for _, f := range faults {
		choices := nudgesFor(pod, f)
		isMended := slices.ContainsFunc(choices, func(choice nudge) bool { return slices.Contains(chosen, choice) })
		var firstObjection predict.Note
		for i := 0; i < len(choices) && !isMended; i++ {
			input := predict.Input{Before: pod, After: nudged.DeepCopy()}
			objection, err := vet(choices[i], &input, fillIn)
			if err != nil {
				return nil, predict.Note{}, err
			}
			firstObjection = cmp.Or(firstObjection, objection)
			if objection.Code == "" {
				nudged = input.After
				chosen = append(chosen, choices[i])
				isMended = true
			}
		}
		if !isMended {
			return nil, firstObjection, nil
		}
	}
	return nudged, predict.Note{}, nil
}

// vet applies a nudge to an input, and returns what speaks against it.
func vet(choice nudge, input *predict.Input, fillIn func(*predict.Input) error) (predict.Note, error) {
	if objection := choice.applyTo(input.After); objection.Code != "" {
		return objection, nil
	}
	if err := fillIn(input); err != nil {
		return predict.Note{}, err
	}
	prediction := predict.Of(*input)
	if prediction.IsSafe() {
		return predict.Note{}, nil
	}
	mayEvict := note(predict.MayEvict, "kubelet may evict other pods for it")
	why := cmp.Or(slices.Concat([]predict.Note{prediction.Why}, prediction.Faults, []predict.Note{mayEvict})...)
	return note(why.Code, "the small resize would not be safe: %s", why.Message), nil
}

// Reassert makes a planned repair, and sets its outcome. Once it has changed the pod, it changes it back even if ctx ends.
func (r *Resizer) Reassert(ctx context.Context, repair *Repair) {
	repair.Outcome = report.Failed
	nudged, err := r.write(ctx, repair.before, repair.nudged)
	if errors.Is(err, errUncertain) {
		repair.leaveLarger("may be", err)
		return
	}
	if err != nil {
		repair.Message = "the small resize was not made: " + err.Error()
		return
	}
	thereErr := r.awaitKubelet(ctx, nudged, nil)
	restored, err := r.write(context.WithoutCancel(ctx), nudged, repair.before)
	if errors.Is(err, errOvertaken) {
		repair.Message = err.Error() + ", so the small resize was not taken back"
		return
	}
	if err != nil {
		repair.leaveLarger("is", err)
		return
	}
	if thereErr != nil {
		repair.Message = "kubelet did not make the small resize, and the pod has its own spec again: " + thereErr.Error()
		return
	}
	if err := r.awaitKubelet(ctx, restored, nil); err != nil {
		repair.Message = "the pod has its own spec again, but kubelet has yet to take the small resize back: " + err.Error()
		return
	}
	result, message := r.prove(ctx, restored)
	repair.Message = "after a small resize and back, " + message
	if result == Enforced {
		repair.Outcome = report.Repaired
		repair.Message = "the kernel has the allocated values again, with no restart"
	}
}

// leaveLarger says that the pod is, or may be, left at the size of the small resize.
func (r *Repair) leaveLarger(verb string, cause error) {
	undo := UndoOf(&Pod{Namespace: r.Namespace, Name: r.Pod, IsChanged: true, Changes: changesOf(r.before, r.nudged)})
	r.Message = fmt.Sprintf("the pod %s left slightly larger: %v\nTo take that back: %s", verb, cause, strings.Join(undo.Commands, "; "))
}
