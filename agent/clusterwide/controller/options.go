package controller

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
)

// Options configures the controller. Start from DefaultOptions.
type Options struct {
	plan.Config
	// Namespace has the Lease and the placeholders.
	Namespace string
	// Interval is the time between two decisions.
	Interval time.Duration
	// LeaseLasts is how long the other replicas wait for a leader that has died.
	LeaseLasts time.Duration
	// AskTemplates finds the size of replacements by creating their owners' templates in a server-side dry run.
	AskTemplates bool
	// PullSecrets names the Secrets in Namespace that pulling the placeholders' image needs.
	PullSecrets []string
	// DryRun has actions announced and counted, but not made.
	DryRun bool
	// Listen is the address for probes and metrics, or "" for none.
	Listen string
	// Log gets changes of state.
	Log *slog.Logger
}

// DefaultOptions returns the options of a controller that releases holds. Namespace must still be set.
func DefaultOptions() Options {
	return Options{Config: plan.DefaultConfig(), Interval: 5 * time.Second, LeaseLasts: 30 * time.Second, Log: slog.Default()}
}

func (o Options) validate() error {
	const shortestInterval = 100 * time.Millisecond
	switch {
	case o.Namespace == "":
		return errors.New("the controller needs a namespace for its Lease: pass --namespace, or set POD_NAMESPACE")
	case o.Interval < shortestInterval:
		return fmt.Errorf("--interval must be at least %s, not %s", shortestInterval, o.Interval)
	case o.LeaseLasts < time.Second:
		return fmt.Errorf("--lease must be at least 1s, not %s", o.LeaseLasts)
	case o.GrantLasts < max(2*o.Interval, time.Second):
		return fmt.Errorf("--grant must be at least two intervals and at least 1s, not %s", o.GrantLasts)
	case o.MaxGrants < 1:
		return fmt.Errorf("--max-grants must be at least 1, not %d", o.MaxGrants)
	case !(o.UtilizationThreshold > 0 && o.UtilizationThreshold <= 1):
		return fmt.Errorf("--utilization-threshold must be above 0 and at most 1, not %g", o.UtilizationThreshold)
	case o.PlaceholderLasts < 4*o.Interval:
		return fmt.Errorf("--placeholder-lease must be at least four intervals, %s, to be renewed in time", 4*o.Interval)
	default:
		return nil
	}
}
