package diagnose

import (
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/verify"
)

// Cause is a stable code for what lies behind a finding. docs/reasons.md lists them.
type Cause = kubelet.Code

// Undetermined is for a finding whose cause the evidence does not show. Its explanation says what is possible.
const Undetermined Cause = "Undetermined"

// The causes that another agent can be behind.
const (
	changedFromOutside    Cause = "ChangedFromOutside"
	changedAtEveryStart   Cause = "ChangedAtEveryStart"
	containerLimitLowered Cause = "ContainerLimitLowered"
	podLimitLowered       Cause = "PodLimitLowered"
)

// row is one cause: the reasons that it can lie behind, the test of the evidence, the explanation and the next step.
type row struct {
	cause   Cause
	reasons []actuals.Reason
	isShown func(*diagnosis) bool
	explain text
	next    func(*diagnosis) Step
}

// causes is tried in order, so a row for a special case comes before a general one.
var causes = slices.Concat(causesOfValues, causesInTheNode, causesOfKills, causesOfResizes, causesOfLeftovers, undetermined)

// Causes returns every code that a finding can have.
func Causes() []Cause {
	var all []Cause
	for _, row := range causes {
		if !slices.Contains(all, row.cause) {
			all = append(all, row.cause)
		}
	}
	return all
}

func of(reasons ...actuals.Reason) []actuals.Reason { return reasons }

func always(*diagnosis) bool { return true }

func hasDetail(detail verify.Detail) func(*diagnosis) bool {
	return func(d *diagnosis) bool { return d.Detail == detail }
}

func then(step Step) func(*diagnosis) Step { return func(*diagnosis) Step { return step } }

// undetermined names no suspect that the evidence does not point to.
var undetermined = []row{
	{
		Undetermined, of(actuals.KernelMismatch), always,
		say("Either the runtime reported an update that it did not make, or something else wrote the container's cgroup."),
		(*diagnosis).mildestRepair,
	},
	{
		Undetermined, of(actuals.RuntimeMismatch), always,
		say("The runtime applied what it has on record. Nothing shows whether kubelet sent that value, or another of the runtime's clients did."),
		(*diagnosis).mildestRepair,
	},
	{
		Undetermined, of(actuals.PodCgroupMismatch), always,
		say("kubelet writes the pod's cgroup only at creation and in a resize. Either it missed one, or something else has written the cgroup since."),
		(*diagnosis).mildestRepair,
	},
	{
		Undetermined, of(actuals.NodeCgroupMismatch), func(d *diagnosis) bool { return !d.IsAlarm() },
		say("kubelet updates the cgroups above the pods once a minute, and counts some resizes that it has refused. If this lasts, something else may write them."),
		then(LookAgain),
	},
	{
		Undetermined, of(actuals.NodeCgroupMismatch), always,
		say("A setting of a cgroup above the pods gives them less than the scheduler hands out."),
		then(RaiseNodeLimit),
	},
	{
		Undetermined, of(actuals.OutsidePodCgroup), always,
		say("The runtime may have started the container in another cgroup, or something moved its processes. Neither the pod's limits nor " +
			"the node's allocatable then hold them. Or the container has exited, and an overloaded runtime has missed that."),
		then(FindProcesses),
	},
	{
		Undetermined, of(actuals.KilledBelowLimit), always,
		say("The pod never used as much memory as the container was allocated. The kernel's counters do not show whose limit was reached."),
		then(ReadKernelLog),
	},
	{
		Undetermined, of(actuals.StatusMismatch), always,
		say("The kernel is right. Either the runtime's record is stale, or kubelet's copy of it is."),
		then(AwaitRestart),
	},
	{Undetermined, of(actuals.ResizeFailed), always, say("kubelet or the runtime refused the new size. The finding has its message."), then(CureOrResizeBack)},
	{
		Undetermined, of(actuals.ResizeStuck), always,
		say("kubelet has not finished the resize, and reports no error. It may be down, or the runtime may be stalled."),
		then(CheckKubelet),
	},
	{Undetermined, of(actuals.ResizeDeferred), always, say("kubelet does not admit the new size at present. The finding has its message."), then(CureOrResizeBack)},
	{Undetermined, of(actuals.ResizeInfeasible), always, say("kubelet cannot give this pod the new size on this node. The finding has its message."), then(ResizeBack)},
	{
		Undetermined, of(actuals.Orphan), always,
		say("The processes belong either to a pod that kubelet has failed to stop, or to a static pod that has no mirror."),
		then(IdentifySandbox),
	},
	{
		Undetermined, of(actuals.Lingering), always,
		say("kubelet has not stopped the pod's processes. It may be down, the runtime may be stalled, or they cannot be killed."),
		then(CheckKubelet),
	},
	{
		Undetermined, of(actuals.Leaked), always,
		say("Either the runtime has lost track of these processes, or something else has put them there. They take memory and CPU that is counted as free."),
		then(InspectCgroup),
	},
}
