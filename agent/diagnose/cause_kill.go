package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// The counters of a pod's cgroup show whose limit caused a kill.

var (
	belowLimit = of(actuals.KilledBelowLimit)
	atLimit    = of(actuals.OutOfMemory)
)

var causesOfKills = []row{
	{containerLimitLowered, belowLimit, wasImposedBy(report.AtContainer), lowered("container's"), then(StopWriter)},
	{podLimitLowered, belowLimit, wasImposedBy(report.AtPod), lowered("pod's"), then(StopWriter)},
	{
		"NodeOutOfMemory", slices.Concat(belowLimit, atLimit), wasImposedBy(report.AtNode),
		say("Neither the container nor its pod had reached a limit. A cgroup above the pods had, or the node had no memory left, and the kernel chose this container."),
		then(RaiseRequest),
	},
	{
		"LimitInWrongUnit", atLimit, func(d *diagnosis) bool { return limitInWrongUnit(d.pod) != "" },
		func(d *diagnosis) string { return limitInWrongUnit(d.pod) }, then(CorrectUnit),
	},
	{"SharedMemory", atLimit, func(d *diagnosis) bool { return d.Kill.InSharedMemory }, (*diagnosis).sharedMemoryOfKill, (*diagnosis).stepForKill},
	{"PodLimit", atLimit, wasImposedBy(report.AtPod), (*diagnosis).podLimit, (*diagnosis).stepForKill},
	{
		"ContainerLimit", atLimit, func(d *diagnosis) bool { return d.Kill.ImposedBy == report.AtContainer && d.run != nil },
		(*diagnosis).containerLimit, (*diagnosis).stepForKill,
	},
	{
		Undetermined, atLimit, always,
		say("The kernel's counters do not show whether the container's limit was reached, or the pod's, or that of the node."),
		(*diagnosis).stepForKill,
	},
}

func wasImposedBy(level report.Level) func(*diagnosis) bool {
	return func(d *diagnosis) bool { return d.Kill.ImposedBy == level }
}

func lowered(whose string) text {
	return func(d *diagnosis) string {
		return fmt.Sprintf("The %s own cgroup had a lower limit than was allocated. %s", whose, aboutWriter(d.Kill.Writer))
	}
}

// limitInWrongUnit describes a memory limit in which no process can start. It is empty if the pod has none.
func limitInWrongUnit(pod *verify.PodResult) string {
	var all []corev1.ResourceRequirements
	if podLevel := pod.Observed.Object.Spec.Resources; podLevel != nil {
		all = append(all, *podLevel)
	}
	for _, run := range pod.Runs {
		all = append(all, run.Spec)
	}
	for _, resources := range all {
		limit := resources.Limits.Memory()
		if limit.Sign() <= 0 || actuals.FromQuantity[actuals.Bytes](*limit) >= actuals.Mebibyte {
			continue
		}
		if number, isMilli := strings.CutSuffix(limit.String(), "m"); isMilli {
			return fmt.Sprintf("A memory limit of %s is %s thousandths of a byte, in which nothing can start. %[2]sMi was probably meant.", limit, number)
		}
		return fmt.Sprintf("A memory limit of %s is only %d bytes, in which nothing can start. Its unit was probably meant to be Mi.", limit, limit.Value())
	}
	return ""
}

func (d *diagnosis) sharedMemoryOfKill() string {
	return fmt.Sprintf("Files in tmpfs or shared memory, such as a memory-backed emptyDir or /dev/shm, held %s. "+
		"They count against the limit, and outlive a restart.", d.Kill.Held.Approx())
}

func (d *diagnosis) podLimit() string {
	const reached = "The pod as a whole reached its limit, which its containers share."
	holder := d.pod.Container(d.Kill.HeldBy)
	if holder == nil {
		return reached
	}
	kind := cmp.Or(map[report.Kind]string{report.Sidecar: "sidecar", report.Ephemeral: "debug container"}[holder.Kind], "container")
	return fmt.Sprintf("%s The %s %s held the most, %s, and the kernel chose another.", reached, kind, holder.Name, d.Kill.Held.Approx())
}

func (d *diagnosis) containerLimit() string {
	if d.run.Cgroup != nil && d.run.Cgroup.Nested != nil {
		return "The container's processes reached its limit, or that of a cgroup which the container has made for itself."
	}
	return "The container's own processes used all that its limit allows."
}

// killAtLimit is the message of an OutOfMemory.
func (d *diagnosis) killAtLimit() string {
	when := "at " + clock(d.Since)
	if d.Kill.IsUndated() {
		when = "before " + clock(d.Since)
	}
	message := fmt.Sprintf("the kernel OOM-killed %s %s", d.Kill.Victim(), when)
	if limit := cmp.Or(d.Kill.From.Memory, d.Kill.To.Memory); kubelet.IsLimit(limit) {
		switch d.Kill.ImposedBy {
		case report.AtContainer:
			message += fmt.Sprintf(", at its memory limit of %s", limit)
		case report.AtPod:
			message += fmt.Sprintf(", at the pod's memory limit of %s", limit)
		default:
			message += fmt.Sprintf(", with a memory limit of %s", limit)
		}
	}
	if d.Kill.Processes > 0 && d.Container != "" {
		message += "; the container itself ran on"
	}
	if d.container != nil && d.container.OOMKills > d.Kill.Kills() {
		message += fmt.Sprintf("; it has had %d kills", d.container.OOMKills)
	}
	return message
}
