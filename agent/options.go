package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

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
	// Listen is the address for probes and metrics, or "" for none.
	Listen string
	// MetricsTokenFile has the bearer token for the series that name pods.
	MetricsTokenFile string
	Hold             HoldOptions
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

// Autoscaler is one that a node can be held against.
type Autoscaler string

// The autoscalers.
const (
	Karpenter         Autoscaler = "karpenter"
	ClusterAutoscaler Autoscaler = "cluster-autoscaler"
)

// HoldOptions says when to keep autoscalers from removing the node.
type HoldOptions struct {
	// Against is empty for no holds.
	Against []Autoscaler
	// Selector is a label selector for the pods that can cause a hold.
	Selector string
	// Threshold is how much more than now their replacements must ask for.
	Threshold actuals.Amounts
	// Longest is how long one cause can hold the node.
	Longest time.Duration
	// Lease is how long a hold against Karpenter lasts unless it is renewed.
	Lease time.Duration
	// Pod is the agent's own, which carries the hold against Karpenter.
	Pod types.NamespacedName
}

// DefaultOptions returns the options of an agent that publishes what it finds, and acts on nothing.
func DefaultOptions() Options {
	return Options{
		Interval: 10 * time.Second, Resync: 5 * time.Minute, WatchCgroups: true, Publish: true, Events: true, PodConditions: PodConditionsOff,
		Hold: HoldOptions{Threshold: actuals.Amounts{CPU: 500, Memory: 512 << 20}, Longest: 24 * time.Hour, Lease: 10 * time.Minute},
	}
}

func (o Options) validate(node Node) error {
	switch {
	case o.Interval < minInterval || o.Interval > maxInterval:
		return fmt.Errorf("the interval must be from %s to %s, not %s", minInterval, maxInterval, o.Interval)
	case o.Resync > maxInterval:
		return fmt.Errorf("--resync must be at most %s, not %s", maxInterval, o.Resync)
	case !slices.Contains([]PodConditions{"", PodConditionsOff, PodConditionsResized, PodConditionsAll}, o.PodConditions):
		return fmt.Errorf("--pod-conditions takes off, resized or all, not %q", o.PodConditions)
	case o.Reassert && node.NoCRI:
		return errors.New("--reassert works through the runtime, so it cannot go with --no-cri")
	case len(o.Hold.Against) > 0 && !o.Publish && !o.DryRun:
		return errors.New("a hold is a write to the API, so --hold cannot go with --publish=false, except with --dry-run")
	default:
		return nil
	}
}

// conditionMode returns which pods get the condition, and whether any do.
func (o Options) conditionMode() (condition.Mode, bool) {
	if o.PodConditions == PodConditionsAll {
		return condition.All, o.Publish
	}
	return condition.Resized, o.Publish && o.PodConditions == PodConditionsResized
}

func (o Options) holdConfig() (hold.Config, error) {
	h := o.Hold
	selector, err := labels.Parse(h.Selector)
	config := hold.Config{DryRun: o.DryRun, Selector: selector, Threshold: h.Threshold, Longest: h.Longest, Lease: h.Lease, Self: h.Pod}
	for _, known := range hold.Autoscalers() {
		if slices.Contains(h.Against, Autoscaler(known)) {
			config.Against = append(config.Against, known)
		}
	}
	unknown := slices.IndexFunc(h.Against, func(a Autoscaler) bool { return !slices.Contains(config.Against, actuals.Autoscaler(a)) })
	holdsOwnPod := slices.Contains(h.Against, Karpenter)
	switch {
	case len(h.Against) == 0:
		return config, nil
	case err != nil:
		return config, fmt.Errorf("--hold-selector: %w", err)
	case unknown >= 0:
		return config, fmt.Errorf("--hold takes %s and %s, not %q", Karpenter, ClusterAutoscaler, h.Against[unknown])
	case h.Longest <= 0 || h.Threshold.CPU < 0 || h.Threshold.Memory < 0:
		return config, errors.New("--hold-max must be above zero, and the thresholds must not be below it")
	case holdsOwnPod && h.Lease < 4*o.Interval:
		return config, fmt.Errorf("--hold-lease must be at least four intervals, %s, to be renewed in time", 4*o.Interval)
	case holdsOwnPod && (h.Pod.Namespace == "" || h.Pod.Name == ""):
		return config, errors.New("a hold against Karpenter goes on the agent's own pod: set POD_NAMESPACE and POD_NAME")
	default:
		return config, nil
	}
}

func (o Options) log() *slog.Logger { return cmp.Or(o.Log, slog.Default()) }
