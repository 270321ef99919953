package diagnose

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// maxQuoted bounds how much of kubelet's message a finding repeats, in characters.
const maxQuoted = 400

// message says what was found, in a sentence that does not name the pod.
func (d *diagnosis) message() string {
	message := summaries[d.Detail](d)
	if d.KnownWriter != "" {
		message += "; " + d.KnownWriter + " is known to change it"
	}
	if harm := d.harm(); harm != "" {
		message += "; " + harm
	}
	if d.Flapping {
		message += "; the value keeps changing"
	}
	return message
}

type text = func(*diagnosis) string

func say(words string) text { return func(*diagnosis) string { return words } }

var summaries = map[verify.Detail]text{
	"":                      (*diagnosis).comparison,
	verify.InLastRun:        func(d *diagnosis) string { return d.comparison() + " in the container's last run" },
	verify.OfEarlierRequest: (*diagnosis).comparison,
	verify.KilledAtLimit:    (*diagnosis).killAtLimit,
	verify.Killed:           (*diagnosis).kill,

	verify.LayerUnreadable:    (*diagnosis).unreadableLayer,
	verify.FileUnreadable:     (*diagnosis).unreadableFile,
	verify.NoCPUController:    func(d *diagnosis) string { return d.Path + " lacks cpu.weight or cpu.max: enable the cpu controller" },
	verify.NoMemoryController: func(d *diagnosis) string { return d.Path + " lacks memory.max: enable the memory controller" },
	verify.NoPodFound: func(d *diagnosis) string {
		return fmt.Sprintf("found the cgroup of none of the %d running pods: check that this machine is node %q, and that the cgroups are the host's", d.Count, d.Quote)
	},
	verify.NoPodCgroups:      say("the runtime runs the containers in no pod's cgroup, so they cannot be checked"),
	verify.KubeletIsNewer:    chosen("this kubelet is newer than Actuary, and may have chosen that"),
	verify.MayBeClaimed:      chosen("a DRA claim of the pod may add CPU or memory, which Actuary does not account for"),
	verify.PodNotFound:       say("the pod is running, but its cgroup was not found"),
	verify.ContainerNotFound: say("status says that the container is running, but its cgroup is not in the pod's"),
	verify.NotYetNoticed:     say("kubelet does not show its cgroup, which can take a minute or two after a container starts or stops: ask again later"),
	verify.MayBeOrphan: func(d *diagnosis) string {
		return d.Path + " has no Pod and lacks cgroup.events, so it may be an orphan with processes"
	},
	verify.HasDRAClaim:        say("the pod has CPU or memory from a DRA claim, which Actuary does not account for"),
	verify.Sandboxed:          say("the sandbox hides the container's cgroup, so only the pod's is checked"),
	verify.AllocationNotShown: say("the API does not show what kubelet has allocated"),
	verify.NotYetApplied:      say("a container may have been resized while it was not running, and kubelet does not resize the pod's cgroup for that until the container starts"),
	verify.Idle:               say("the cgroup has cpu.idle set, so the kernel ignores its weight"),
	verify.QuotaHasSharedCPUs: say("CRI-O raises the CPU quota by its shared CPUs, as the annotation cpu-shared.crio.io asks"),
	verify.QuotaMayBeOff:      say("there is no CPU quota, and without the runtime's record that may be kubelet's choice (exclusive CPUs, or cpuCFSQuota: false)"),
	verify.RecordMayBeOld:     say("the cgroup differs from CRI-O's record, and only the Pod can show whether a resize or an annotation explains that"),
	verify.OwnerUnknown: func(d *diagnosis) string {
		return "cgroup " + d.Cgroup + " has processes, and nothing shows whose they are"
	},
	verify.CgroupsUnreadable: say("the node's cgroups cannot be read"),
	verify.APIUnreadable:     say("the API cannot be read"),
	verify.PodFinished:       say("the pod has finished"),
	verify.PodGone:           say("the API has no such pod"),
	verify.ContainerDown:     func(d *diagnosis) string { return "container " + d.Container + " is not running" },

	verify.Rounding:          func(d *diagnosis) string { return d.Quote },
	verify.QuotaOff:          say("kubelet runs with cpuCFSQuota: false, so it sets no CPU quota and does not update the limit in status"),
	verify.QuotaLiftedByCRIO: say("CRI-O lifts the CPU quota, as the annotation cpu-quota.crio.io asks"),
	verify.HasExclusiveCPUs:  say("kubelet sets no CPU quota where a container has exclusive CPUs"),

	verify.Deferred:   quoting("kubelet has deferred the resize"),
	verify.FitsNow:    say("kubelet has deferred the resize, and has yet to try again"),
	verify.Preempting: say("kubelet has deferred the resize while the scheduler makes room"),
	verify.Infeasible: quoting("kubelet will not give the pod the new size on this node"),
	verify.Retrying:   quoting("kubelet is retrying the resize"),
	verify.Failing:    quoting("kubelet cannot apply the new size"),
	verify.SpecUnseen: lasting("kubelet has not yet reported on the new spec"),
	verify.Applying:   lasting("kubelet is applying the new size"),

	verify.Outside:        (*diagnosis).outside,
	verify.SandboxOutside: say("the container is running in a sandbox, but the pod's cgroup has no processes"),
	verify.WrongCPUCount: func(d *diagnosis) string {
		return fmt.Sprintf("the container should have %d exclusive CPUs, but its cpuset is %s", d.Count, d.Actual)
	},
	verify.TakesExclusiveCPUs: func(d *diagnosis) string {
		return fmt.Sprintf("the container may use CPUs %s, some of which are exclusive to another container", d.Actual)
	},
	verify.TooFewCPUs: func(d *diagnosis) string {
		return fmt.Sprintf("the request takes %d CPUs, but the cpuset is %s", d.Count, d.Actual)
	},
	verify.BelowAllocatable: below("the node's allocatable is"),
	verify.BelowRequests:    below("its pods have requested"),
	verify.BelowUnrequested: below("the classes above it leave"),
	verify.BelowSwap:        below("the containers may use"),
	verify.WrongShare: func(d *diagnosis) string {
		return fmt.Sprintf("cgroup %s has weight %d, but the %s that its pods may request gives %d", d.Cgroup, d.Weight, d.Expected, d.Count)
	},

	verify.AfterFinish:   say("the pod still has processes, over a minute after it finished"),
	verify.AfterDeadline: say("the pod still has processes, over a minute after its deletion deadline"),
	verify.HasNoPod:      (*diagnosis).orphan,
	verify.MayBeStopping: func(d *diagnosis) string { return d.orphan() + "; kubelet may still be stopping it" },
	verify.EndedRun:      leaked("a run that has ended"),
	verify.UnknownRun:    leaked("a container or sandbox that the runtime does not list as running"),
	verify.Stray: func(d *diagnosis) string {
		return "cgroup " + d.Cgroup + " is among the pods' and has processes, but belongs to no pod"
	},
	verify.ComesBackLarger: (*diagnosis).replacement,
	verify.SmallVolume: func(d *diagnosis) string {
		return fmt.Sprintf("the pod's memory limit is now %s, but its emptyDir %s still holds only %s", d.Expected, d.Quote, d.Actual)
	},
}

func (d *diagnosis) comparison() string {
	if d.Reason == actuals.StatusMismatch {
		layer := "container status"
		if d.Disagrees == report.InRuntime {
			layer = "the runtime's record"
		}
		return fmt.Sprintf("%s is %s as allocated, but %s says %s", d.Field, d.Expected, layer, d.Actual)
	}
	holder := "the container's cgroup has"
	switch {
	case d.Disagrees == report.InRuntime:
		holder = "the runtime applied"
	case d.Container == "":
		holder = "the pod's cgroup has"
	}
	promise := "should be"
	if setting, _ := observation.SettingOf(d.Field); setting.InPod {
		promise = "is allocated as"
	}
	comparison := fmt.Sprintf("%s %s %s, but %s %s", d.Field, promise, d.Expected, holder, d.Actual)
	switch {
	case d.ActualRange != nil:
		return fmt.Sprintf("%s at most (weight %d is %s to %s)", comparison, d.Weight, d.ActualRange.Min, d.ActualRange.Max)
	case d.Field == report.CPURequest:
		return fmt.Sprintf("%s (weight %d)", comparison, d.Weight)
	case d.Field == report.MemoryRequest:
		return comparison + " in " + d.File
	default:
		return comparison
	}
}

// kill gives a limit only as the last that was read: it can have changed again in the moment before the kill.
func (d *diagnosis) kill() string {
	whose := "its"
	if d.Kill.ImposedBy == report.AtPod {
		whose = "its pod's"
	}
	killed := fmt.Sprintf("the kernel OOM-killed %s at %s, below %s memory limit of %s", d.Kill.Victim(), clock(d.Since), whose, d.Expected)
	if !kubelet.IsLimit(d.Values.Expected.Memory) {
		killed = fmt.Sprintf("the kernel OOM-killed %s at %s, though it has no memory limit", d.Kill.Victim(), clock(d.Since))
	}
	if d.Actual == "" {
		return killed
	}
	return killed + "; the limit was last read as " + d.Actual
}

func (d *diagnosis) unreadableLayer() string {
	effects := map[actuals.Layer]string{
		actuals.LayerKernel:  "cannot read the cgroups",
		actuals.LayerAPI:     "cannot read the node's pods",
		actuals.LayerNode:    "cannot read the Node, so limits above the pods and swap are not checked",
		actuals.LayerRuntime: "cannot read the runtime, so its records are not compared",
	}
	return effects[d.Layer] + ": " + d.Err.Error()
}

func (d *diagnosis) unreadableFile() string {
	if errors.Is(d.Err, fs.ErrPermission) {
		return d.Err.Error() + ": " + observation.PermissionAdvice
	}
	return d.Err.Error()
}

func chosen(why string) text {
	return func(d *diagnosis) string {
		if d.Expected == "" {
			return fmt.Sprintf("%s is %s; %s", d.Field, d.Actual, why)
		}
		return fmt.Sprintf("%s is %s in place of %s; %s", d.Field, d.Actual, d.Expected, why)
	}
}

func quoting(summary string) text {
	return func(d *diagnosis) string {
		if d.Quote == "" {
			return summary
		}
		return fmt.Sprintf("%s: %.*s", summary, maxQuoted, strings.Join(strings.Fields(d.Quote), " "))
	}
}

func lasting(summary string) text {
	return func(d *diagnosis) string {
		if d.Reason == actuals.ResizeStuck {
			return fmt.Sprintf("%s, and that has lasted for over %.0f minutes", summary, verify.StuckAfter.Minutes())
		}
		return summary
	}
}

func (d *diagnosis) outside() string {
	const summary = "the container is running, but its processes are not in the pod's cgroup"
	if d.Path == "" {
		return summary
	}
	return summary + "; the runtime gives its cgroup as " + d.Path
}

func below(promise string) text {
	return func(d *diagnosis) string {
		if d.Field == report.CPUSet {
			return fmt.Sprintf("cgroup %s lets pods use only CPUs %s, but %s up to %d CPUs", d.Cgroup, d.Actual, promise, d.Count)
		}
		return fmt.Sprintf("cgroup %s has a %s of %s, but %s %s", d.Cgroup, d.File, d.Actual, promise, d.Expected)
	}
}

func (d *diagnosis) orphan() string {
	return "cgroup " + d.Path + " has processes, but the API has no such pod"
}

func leaked(what string) text {
	return func(d *diagnosis) string {
		summary := fmt.Sprintf("%s still has processes in the pod's cgroup, in %s", what, path.Base(d.Cgroup))
		if d.Evidence == nil {
			return summary
		}
		return summary + ", and they use " + d.Evidence.MemoryUsage.Approx()
	}
}

func (d *diagnosis) replacement() string {
	current := d.pod.Allocated.Requests.Or(d.pod.Spec.Requests).Amounts()
	created := d.pod.Past.Replacement.Requests
	return fmt.Sprintf("the pod has %s of CPU and %s of memory, but a replacement would ask for %s and %s", current.CPU, current.Memory, created.CPU, created.Memory)
}

// harm says what a value that is too low has already done.
func (d *diagnosis) harm() string {
	switch {
	case d.Evidence == nil || !d.IsWrongValue() || !d.IsShortfall():
		return ""
	case d.Field == report.MemoryLimit && d.Evidence.OOMKills > 0:
		return "it has had OOM kills"
	case d.Field == report.MemoryHigh && d.Evidence.MemoryHighEvents > 0:
		return "it has been throttled there"
	default:
		return ""
	}
}

// clock writes a time of day.
func clock(at time.Time) string { return at.UTC().Format("15:04:05Z") }
