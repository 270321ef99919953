package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-actuary/actuary/agent/act/hold"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/publish/condition"
)

// The bounds of Options.Interval and Resync. Within them heartbeats are in time, and each follows a pass over all pods.
const (
	minInterval = 100 * time.Millisecond
	maxInterval = 5 * time.Minute
)

// Options configures the daemon. Start from DefaultOptions.
type Options struct {
	Node Node
	// Interval is the longest time between two passes. A pass checks only the pods that have changed.
	Interval time.Duration
	// Resync is the longest time between two passes that check all pods. While the cgroups are not watched, or a
	// layer cannot be read, there is one in each Interval.
	Resync time.Duration
	// WatchCgroups has inotify report changes to the cgroups.
	WatchCgroups bool
	// NameWriters has fanotify name the processes that change them. It needs CAP_SYS_ADMIN and the node's PID namespace.
	NameWriters bool
	// Publish writes the Node's annotations, and Events writes Events on pods.
	Publish, Events bool
	// PodConditions says which pods get the condition actuary/Enforced. None does without Publish.
	PodConditions PodConditions
	// Watchdog tells the readers of the annotation that the install has a watchdog, without whose status they must not believe it.
	Watchdog bool
	// Listen is the address for probes and metrics, or "" for none.
	Listen string
	// Diagnose is the address on loopback at which the plugin can ask for reports and snapshots, or "" for none.
	Diagnose string
	// MetricsTokenFile has the bearer token for the series that name pods.
	MetricsTokenFile string
	// ContainerMetrics adds to those the requests and limits that the kernel enforces on each container.
	ContainerMetrics bool
	Hold             hold.Config
	// Reassert has the runtime repair a settled KernelMismatch.
	Reassert bool
	// DryRun has holds and repairs announced and counted, but not made.
	DryRun bool
	// Log gets changes of state. The default is slog's.
	Log *slog.Logger
}

// PodConditions is a choice of pods. The empty choice is PodConditionsOff.
type PodConditions string

// The choices.
const (
	PodConditionsOff PodConditions = "off"
	// PodConditionsResized is the pods whose generation is above 1, and those with a finding above info.
	PodConditionsResized PodConditions = "resized"
	PodConditionsAll     PodConditions = "all"
)

// DefaultOptions returns the options of an agent that publishes what it finds, and acts on nothing.
func DefaultOptions() Options {
	return Options{
		Interval: 10 * time.Second, Resync: 5 * time.Minute, WatchCgroups: true, Publish: true, Events: true, PodConditions: PodConditionsOff,
		Hold: hold.Config{Selector: labels.Everything(), Threshold: actuals.Amounts{CPU: 500, Memory: 512 << 20}, Longest: 24 * time.Hour, Lease: 10 * time.Minute},
	}
}

func (o Options) validate() error {
	switch {
	case o.Interval < minInterval || o.Interval > maxInterval:
		return fmt.Errorf("the interval must be from %s to %s, not %s", minInterval, maxInterval, o.Interval)
	case o.Resync > maxInterval:
		return fmt.Errorf("--resync must be at most %s, not %s", maxInterval, o.Resync)
	case !slices.Contains([]PodConditions{"", PodConditionsOff, PodConditionsResized, PodConditionsAll}, o.PodConditions):
		return fmt.Errorf("--pod-conditions takes off, resized or all, not %q", o.PodConditions)
	case o.Reassert && o.Node.NoCRI:
		return errors.New("--reassert works through the runtime, so it cannot go with --no-cri")
	case len(o.Hold.Against) > 0 && !o.Publish && !o.DryRun:
		return errors.New("a hold is a write to the API, so --hold cannot go with --publish=false, except with --dry-run")
	default:
		return o.validateHold()
	}
}

// conditionMode returns which pods get the condition, and whether any do.
func (o Options) conditionMode() (condition.Mode, bool) {
	if o.PodConditions == PodConditionsAll {
		return condition.All, o.Publish
	}
	return condition.Resized, o.Publish && o.PodConditions == PodConditionsResized
}

func (o Options) validateHold() error {
	h := o.Hold
	unknown := slices.IndexFunc(h.Against, func(a actuals.Autoscaler) bool { return !slices.Contains(hold.Autoscalers(), a) })
	holdsOwnPod := slices.Contains(h.Against, actuals.Karpenter)
	switch {
	case len(h.Against) == 0:
		return nil
	case unknown >= 0:
		return fmt.Errorf("--hold takes %s and %s, not %q", actuals.Karpenter, actuals.ClusterAutoscaler, h.Against[unknown])
	case h.Longest <= 0 || h.Threshold.CPU < 0 || h.Threshold.Memory < 0:
		return errors.New("--hold-max must be above zero, and the thresholds must not be below it")
	case holdsOwnPod && h.Lease < 4*o.Interval:
		return fmt.Errorf("--hold-lease must be at least four intervals, %s, to be renewed in time", 4*o.Interval)
	case holdsOwnPod && (h.Self.Namespace == "" || h.Self.Name == ""):
		return errors.New("a hold against Karpenter goes on the agent's own pod: set POD_NAMESPACE and POD_NAME")
	default:
		return nil
	}
}

// holdConfig names each autoscaler once, in the order that the annotation has.
func (o Options) holdConfig() hold.Config {
	config := o.Hold
	config.DryRun = o.DryRun
	config.Against = slices.DeleteFunc(hold.Autoscalers(), func(a actuals.Autoscaler) bool { return !slices.Contains(o.Hold.Against, a) })
	return config
}

func (o Options) log() *slog.Logger { return cmp.Or(o.Log, slog.Default()) }
