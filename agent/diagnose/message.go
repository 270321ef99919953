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
func (q *inquiry) message() string {
	message := summaries[q.Detail](q)
	if q.KnownWriter != "" {
		message += "; " + q.KnownWriter + " is known to change it"
	}
	if harm := q.harm(); harm != "" {
		message += "; " + harm
	}
	if q.Flapping {
		message += "; the value keeps changing"
	}
	return message
}

type text = func(*inquiry) string

func say(words string) text { return func(*inquiry) string { return words } }

var summaries = map[verify.Detail]text{
	"":               (*inquiry).comparison,
	verify.InLastRun: func(q *inquiry) string { return q.comparison() + " in the container's last run" },
	verify.Killed:    (*inquiry).kill,

	verify.LayerUnreadable:    (*inquiry).unreadableLayer,
	verify.FileUnreadable:     (*inquiry).unreadableFile,
	verify.NoCPUController:    func(q *inquiry) string { return q.Path + " lacks cpu.weight or cpu.max: enable the cpu controller" },
	verify.NoMemoryController: func(q *inquiry) string { return q.Path + " lacks memory.max: enable the memory controller" },
	verify.NoPodFound: func(q *inquiry) string {
		return fmt.Sprintf("found the cgroup of none of the %d running pods: check that this machine is node %q, and that the cgroups are the host's", q.Count, q.Quote)
	},
	verify.PodNotFound:       say("the pod is running, but its cgroup was not found"),
	verify.ContainerNotFound: say("status says that the container is running, but its cgroup is not in the pod's"),
	verify.MayBeOrphan: func(q *inquiry) string {
		return q.Path + " has no Pod and lacks cgroup.events, so it may be an orphan with processes"
	},
	verify.HasDRAClaim:        say("the pod has CPU or memory from a DRA claim, which Actuary does not account for"),
	verify.Sandboxed:          say("the sandbox hides the container's cgroup, so only the pod's is checked"),
	verify.AllocationNotShown: say("the API does not show what kubelet has allocated"),
	verify.NotYetApplied:      say("a container may have been resized while it was not running, and kubelet does not resize the pod's cgroup for that until the container starts"),
	verify.Idle:               say("the cgroup has cpu.idle set, so the kernel ignores its weight"),
	verify.QuotaHasSharedCPUs: say("CRI-O raises the CPU quota by its shared CPUs, as the annotation cpu-shared.crio.io asks"),
	verify.QuotaMayBeOff:      say("there is no CPU quota, and without the runtime's record that may be kubelet's choice (exclusive CPUs, or cpuCFSQuota: false)"),
	verify.RecordMayBeOld:     say("the cgroup differs from CRI-O's record, and only the Pod can show whether a resize or an annotation explains that"),
	verify.OwnerUnknown: func(q *inquiry) string {
		return "cgroup " + q.Cgroup + " has processes, and nothing shows whose they are"
	},
	verify.CgroupsUnreadable: say("the node's cgroups cannot be read"),
	verify.APIUnreadable:     say("the API cannot be read"),
	verify.PodFinished:       say("the pod has finished"),
	verify.PodGone:           say("the API has no such pod"),
	verify.ContainerDown:     func(q *inquiry) string { return "container " + q.Container + " is not running" },

	verify.Rounding:          func(q *inquiry) string { return q.Quote },
	verify.QuotaOff:          say("kubelet runs with cpuCFSQuota: false, so it sets no CPU quota and does not update the limit in status"),
	verify.QuotaLiftedByCRIO: say("CRI-O lifts the CPU quota, as the annotation cpu-quota.crio.io asks"),
	verify.HasExclusiveCPUs:  say("kubelet sets no CPU quota where a container has exclusive CPUs"),

	verify.Deferred:   quoting("kubelet has deferred the resize"),
	verify.Infeasible: quoting("kubelet will not give the pod the new size on this node"),
	verify.Retrying:   quoting("kubelet is retrying the resize"),
	verify.Failing:    quoting("kubelet cannot apply the new size"),
	verify.SpecUnseen: lasting("kubelet has not yet reported on the new spec"),
	verify.Applying:   lasting("kubelet is applying the new size"),

	verify.Outside:        (*inquiry).outside,
	verify.SandboxOutside: say("the container is running in a sandbox, but the pod's cgroup has no processes"),
	verify.WrongCPUCount: func(q *inquiry) string {
		return fmt.Sprintf("the container should have %d exclusive CPUs, but its cpuset is %s", q.Count, q.Actual)
	},
	verify.TakesExclusiveCPUs: func(q *inquiry) string {
		return fmt.Sprintf("the container may use CPUs %s, some of which are exclusive to another container", q.Actual)
	},
	verify.TooFewCPUs: func(q *inquiry) string {
		return fmt.Sprintf("the request takes %d CPUs, but the cpuset is %s", q.Count, q.Actual)
	},
	verify.BelowAllocatable: below("the node's allocatable is"),
	verify.BelowRequests:    below("its pods have requested"),
	verify.BelowUnrequested: below("the classes above it leave"),
	verify.BelowSwap:        below("the containers may use"),
	verify.WrongShare: func(q *inquiry) string {
		return fmt.Sprintf("cgroup %s has weight %d, but the %s that its pods may request gives %d", q.Cgroup, q.Weight, q.Expected, q.Count)
	},

	verify.AfterFinish:   say("the pod still has processes, over a minute after it finished"),
	verify.AfterDeadline: say("the pod still has processes, over a minute after its deletion deadline"),
	verify.HasNoPod:      (*inquiry).orphan,
	verify.MayBeStopping: func(q *inquiry) string { return q.orphan() + "; kubelet may still be stopping it" },
	verify.EndedRun:      leaked("a run that has ended"),
	verify.UnknownRun:    leaked("a container or sandbox that the runtime does not list as running"),
	verify.Stray: func(q *inquiry) string {
		return "cgroup " + q.Cgroup + " is among the pods' and has processes, but belongs to no pod"
	},
	verify.ComesBackLarger: (*inquiry).replacement,
	verify.SmallVolume: func(q *inquiry) string {
		return fmt.Sprintf("the pod's memory limit is now %s, but its emptyDir %s still holds only %s", q.Expected, q.Quote, q.Actual)
	},
}

func (q *inquiry) comparison() string {
	if q.Reason == actuals.StatusMismatch {
		layer := "container status"
		if q.Disagrees == report.InRuntime {
			layer = "the runtime's record"
		}
		return fmt.Sprintf("%s is %s as allocated, but %s says %s", q.Field, q.Expected, layer, q.Actual)
	}
	holder := "the container's cgroup has"
	switch {
	case q.Disagrees == report.InRuntime:
		holder = "the runtime applied"
	case q.Container == "":
		holder = "the pod's cgroup has"
	}
	promise := "should be"
	if setting, _ := observation.SettingOf(q.Field); setting.InPod {
		promise = "is allocated as"
	}
	comparison := fmt.Sprintf("%s %s %s, but %s %s", q.Field, promise, q.Expected, holder, q.Actual)
	switch {
	case q.ActualRange != nil:
		return fmt.Sprintf("%s at most (weight %d is %s to %s)", comparison, q.Weight, q.ActualRange.Min, q.ActualRange.Max)
	case q.Field == report.CPURequest:
		return fmt.Sprintf("%s (weight %d)", comparison, q.Weight)
	case q.Field == report.MemoryRequest:
		return comparison + " in " + q.File
	default:
		return comparison
	}
}

// kill gives a limit only as the last that was read: it can have changed again in the moment before the kill.
func (q *inquiry) kill() string {
	whose := "its"
	if q.Kill.ImposedBy == report.AtPod {
		whose = "its pod's"
	}
	killed := fmt.Sprintf("the kernel OOM-killed the container at %s, below %s memory limit of %s", clock(q.Since), whose, q.Expected)
	if !kubelet.IsLimit(q.Values.Expected.Memory) {
		killed = fmt.Sprintf("the kernel OOM-killed the container at %s, though it has no memory limit", clock(q.Since))
	}
	if q.Actual == "" {
		return killed
	}
	return killed + "; the limit was last read as " + q.Actual
}

func (q *inquiry) unreadableLayer() string {
	effects := map[actuals.Layer]string{
		actuals.LayerKernel:  "cannot read the cgroups",
		actuals.LayerAPI:     "cannot read the node's pods",
		actuals.LayerNode:    "cannot read the Node, so limits above the pods and swap are not checked",
		actuals.LayerRuntime: "cannot read the runtime, so its records are not compared",
	}
	return effects[q.Layer] + ": " + q.Err.Error()
}

func (q *inquiry) unreadableFile() string {
	if errors.Is(q.Err, fs.ErrPermission) {
		return q.Err.Error() + ": " + observation.PermissionAdvice
	}
	return q.Err.Error()
}

func quoting(summary string) text {
	return func(q *inquiry) string {
		if q.Quote == "" {
			return summary
		}
		return fmt.Sprintf("%s: %.*s", summary, maxQuoted, strings.Join(strings.Fields(q.Quote), " "))
	}
}

func lasting(summary string) text {
	return func(q *inquiry) string {
		if q.Reason == actuals.ResizeStuck {
			return fmt.Sprintf("%s, and that has lasted for over %.0f minutes", summary, verify.StuckAfter.Minutes())
		}
		return summary
	}
}

func (q *inquiry) outside() string {
	const summary = "the container is running, but its processes are not in the pod's cgroup"
	if q.Path == "" {
		return summary
	}
	return summary + "; the runtime gives its cgroup as " + q.Path
}

func below(promise string) text {
	return func(q *inquiry) string {
		if q.Field == report.CPUSet {
			return fmt.Sprintf("cgroup %s lets pods use only CPUs %s, but %s up to %d CPUs", q.Cgroup, q.Actual, promise, q.Count)
		}
		return fmt.Sprintf("cgroup %s has a %s of %s, but %s %s", q.Cgroup, q.File, q.Actual, promise, q.Expected)
	}
}

func (q *inquiry) orphan() string {
	return "cgroup " + q.Path + " has processes, but the API has no such pod"
}

func leaked(what string) text {
	return func(q *inquiry) string {
		summary := fmt.Sprintf("%s still has processes in the pod's cgroup, in %s", what, path.Base(q.Cgroup))
		if q.Evidence == nil {
			return summary
		}
		return summary + ", and they use " + q.Evidence.MemoryUsage.Approx()
	}
}

func (q *inquiry) replacement() string {
	current := q.pod.Allocated.Requests.Or(q.pod.Spec.Requests).Amounts()
	created := q.pod.Past.Replacement.Requests
	return fmt.Sprintf("the pod has %s of CPU and %s of memory, but a replacement would ask for %s and %s", current.CPU, current.Memory, created.CPU, created.Memory)
}

// harm says what a value that is too low has already done.
func (q *inquiry) harm() string {
	switch {
	case q.Evidence == nil || !q.IsWrongValue() || !q.IsShortfall():
		return ""
	case q.Field == report.MemoryLimit && q.Evidence.OOMKills > 0:
		return "it has had OOM kills"
	case q.Field == report.MemoryHigh && q.Evidence.MemoryHighEvents > 0:
		return "it has been throttled there"
	default:
		return ""
	}
}

// clock writes a time of day.
func clock(at time.Time) string { return at.UTC().Format("15:04:05Z") }
