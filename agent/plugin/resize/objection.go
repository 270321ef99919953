package resize

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/predict"
)

// Why the guard stops a write, beside the codes of a prediction.
const (
	AdmissionAdds        kubelet.Code = "AdmissionAdds"
	EvictsOthers         kubelet.Code = "EvictsOthers"
	PlanOutdated         kubelet.Code = "PlanOutdated"
	KernelDiffers        kubelet.Code = "KernelDiffers"
	KernelUnseen         kubelet.Code = "KernelUnseen"
	FaultUnseen          kubelet.Code = "FaultUnseen"
	CouldKill            kubelet.Code = "CouldKill"
	NoFreshUsage         kubelet.Code = "NoFreshUsage"
	KnownWriter          kubelet.Code = "KnownWriter"
	WorkloadNotReady     kubelet.Code = "WorkloadNotReady"
	BudgetForbids        kubelet.Code = "BudgetForbids"
	BudgetUnseen         kubelet.Code = "BudgetUnseen"
	SeveralBudgets       kubelet.Code = "SeveralBudgets"
	EvictionWouldNotHelp kubelet.Code = "EvictionWouldNotHelp"
	NoReplacement        kubelet.Code = "NoReplacement"
	ReplacementDiffers   kubelet.Code = "ReplacementDiffers"
	NotFreeToMove        kubelet.Code = "NotFreeToMove"
	WouldRestart         kubelet.Code = "WouldRestart"
	WouldNotRestore      kubelet.Code = "WouldNotRestore"
	WouldNotHelp         kubelet.Code = "WouldNotHelp"
	Flapping             kubelet.Code = "Flapping"
	BeingResized         kubelet.Code = "BeingResized"
	NoSmallResize        kubelet.Code = "NoSmallResize"
)

// Objection is one thing that speaks against a write.
type Objection struct {
	Code    kubelet.Code `json:"code"`
	Message string       `json:"message"`
	// Remedy says what would make the write safe.
	Remedy string `json:"remedy"`
	// YieldsToForce says that --force overrules it.
	YieldsToForce bool `json:"yieldsToForce,omitempty"`
}

// newPodsFate says whether evicting a pod gets around an objection to resizing it.
type newPodsFate int

const (
	meetsItToo newPodsFate = iota
	isSpared
	needsOtherNode
)

type refusal struct {
	yieldsToForce bool
	// mayPass has a turn wait, as the objection can end by itself.
	mayPass bool
	newPod  newPodsFate
	remedy  string
}

const recreate = "Put the size in the workload's template, and have the pod re-created."

// refusals is the one table of objections. docs/resizing.md describes each row.
var refusals = map[kubelet.Code]refusal{
	// A new pod is tried by a dry run of its own, so a quota or a LimitRange that it would meet too still stops the eviction.
	predict.ByTheAPI:            {newPod: isSpared, remedy: "Choose a size that the API server accepts. Only a new pod can have another QoS class."},
	predict.AboveAllocatable:    {yieldsToForce: true, newPod: needsOtherNode, remedy: "Ask for less, or move the pod to a larger node."},
	kubelet.NodeLacksRoom:       {yieldsToForce: true, newPod: needsOtherNode, remedy: "Ask for less, or make room on the node."},
	kubelet.NodeUnderPressure:   {yieldsToForce: true, newPod: needsOtherNode, remedy: "Wait until the pressure has ended."},
	kubelet.NodeShuttingDown:    {yieldsToForce: true, newPod: needsOtherNode, remedy: "Resize the pod's replacement instead."},
	kubelet.NodeNoLongerMatches: {yieldsToForce: true, newPod: needsOtherNode, remedy: "Give the node back its label, or remove its taint."},
	EvictsOthers:                {yieldsToForce: true, newPod: needsOtherNode, remedy: "Ask for less, or make room on the node."},
	kubelet.StaticManagerPolicy: {yieldsToForce: true, newPod: isSpared, remedy: recreate},
	kubelet.ContainerHasSwap:    {yieldsToForce: true, newPod: isSpared, remedy: recreate},
	kubelet.RuntimeCannotResize: {yieldsToForce: true, newPod: isSpared, remedy: recreate},
	kubelet.CrashLoopResize:     {yieldsToForce: true, newPod: isSpared, remedy: recreate},
	kubelet.HugePagesReset:      {yieldsToForce: true, newPod: isSpared, remedy: recreate},
	kubelet.StaleMemoryHigh:     {yieldsToForce: true, newPod: isSpared, remedy: "Keep the memory request below the limit."},
	kubelet.StalePodProtection:  {yieldsToForce: true, newPod: isSpared, remedy: "Change the memory limit too."},
	kubelet.BurstAboveQuota:     {yieldsToForce: true, newPod: isSpared, remedy: "Choose a higher CPU limit, or have cpu.max.burst lowered first."},
	kubelet.UsageAboveLimit:     {yieldsToForce: true, remedy: "Choose a higher memory limit, or wait until less is in use."},
	predict.UsageTooClose:       {yieldsToForce: true, remedy: "Choose a memory limit of which a tenth stays free."},

	AdmissionAdds: {yieldsToForce: true, remedy: "Name those values too, if you want them. No resize can remove them again."},
	KnownWriter:   {yieldsToForce: true, remedy: "Change the value where that writer gets it, or have its owner agree."},
	KernelUnseen:  {yieldsToForce: true, mayPass: true, remedy: "Wait until an agent is Ready on the node, with pod conditions on."},
	KernelDiffers: {yieldsToForce: true, remedy: "`kubectl actuary explain` has the cause, and `kubectl actuary reassert` repairs most wrong values."},
	FaultUnseen:   {remedy: "Have someone with the Role actuary-diagnose run this, or upgrade the agent."},
	CouldKill:     {remedy: "Give a memory limit that is above the kernel's, or re-create the pod. Or have someone with the Role actuary-diagnose run this once less is in use."},
	NoFreshUsage:  {mayPass: true, remedy: "Try again in half a minute, or give the node longer to answer with --request-timeout."},
	PlanOutdated:  {remedy: "Run the command again, to see the new plan."},

	WorkloadNotReady: {mayPass: true, remedy: "Wait until all its pods are Ready, or mend those first."},
	BudgetForbids:    {mayPass: true, remedy: "Wait until it allows one, add a replica, or loosen the budget."},
	BudgetUnseen:     {remedy: "Ask for the right to list poddisruptionbudgets, which the role view has."},

	SeveralBudgets:       {remedy: "Leave the pod only one budget."},
	EvictionWouldNotHelp: {remedy: "Mend that first."},
	NoReplacement:        {remedy: "Make sure that a new pod would be admitted, or re-create this one yourself."},
	ReplacementDiffers:   {remedy: "Put the size in the template, finish its rollout, and let no VerticalPodAutoscaler or webhook change it."},
	NotFreeToMove:        {remedy: "Add a node with room for it, or delete the pod yourself if its volumes can follow."},

	WouldRestart:    {remedy: "Re-create the pod, or run `actuary reassert` as root on its node."},
	WouldNotRestore: {remedy: "Re-create the pod, or run `actuary reassert` as root on its node."},
	NoSmallResize:   {remedy: "Re-create the pod, or run `actuary reassert` as root on its node."},
	WouldNotHelp:    {remedy: "`kubectl actuary explain` has the next step."},
	Flapping:        {remedy: "Stop what changes it, or have it declared as a known writer."},
	BeingResized:    {remedy: "Wait until the resize has ended."},
}

// object returns one objection, as a check gives it.
func object(code kubelet.Code, format string, args ...any) []Objection {
	row := refusals[code]
	return []Objection{{Code: code, Message: fmt.Sprintf(format, args...), Remedy: row.remedy, YieldsToForce: row.yieldsToForce}}
}

// standing returns the objections that count.
func standing(objections []Objection, force bool) []Objection {
	return slices.DeleteFunc(slices.Clone(objections), func(objection Objection) bool { return force && objection.YieldsToForce })
}

// String has a line for the cause, and one for the remedy.
func (o Objection) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s\nNext: %s", o.Code, o.Message, o.Remedy), "\nNext: ")
}

// refused is a write that the guard or kubelet has stopped. It has at least one objection.
type refused []Objection

func (r refused) Error() string { return r[0].String() }

func (r refused) mayPass() bool {
	return !slices.ContainsFunc(r, func(objection Objection) bool { return !refusals[objection.Code].mayPass })
}
