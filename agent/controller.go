package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/controller"
	"github.com/kube-actuary/actuary/agent/controller/plan"
)

// ControllerOptions configures the controller. Start from DefaultControllerOptions.
type ControllerOptions struct {
	// Namespace has the Lease and the placeholders.
	Namespace string
	// Interval is the time between two decisions.
	Interval time.Duration
	// LeaseLasts is how long the other replicas wait for a leader that has died.
	LeaseLasts time.Duration
	// Release grants held nodes their release, one at a time and each for GrantLasts.
	Release    bool
	GrantLasts time.Duration
	// AskTemplates finds the size of replacements by creating their owners' templates in a server-side dry run.
	AskTemplates bool
	// ExpireAfter is how long a hold against Cluster Autoscaler outlasts the figures of its agent.
	ExpireAfter time.Duration
	// PlaceholderImage is an image of this program. If it is empty, nothing is reserved.
	PlaceholderImage string
	// PullSecrets names the Secrets in Namespace that pulling the image needs.
	PullSecrets []string
	// PlaceholderLasts is how long a placeholder lasts unless it is renewed.
	PlaceholderLasts time.Duration
	// DryRun has actions announced and counted, but not made.
	DryRun bool
	// Listen is the address for probes and metrics, or "" for none.
	Listen string
	// Log gets changes of state. The default is slog's.
	Log *slog.Logger
}

// DefaultControllerOptions returns the options of a controller that releases and expires holds. Namespace must still be set.
func DefaultControllerOptions() ControllerOptions {
	return ControllerOptions{
		Interval: 5 * time.Second, LeaseLasts: 30 * time.Second, Release: true,
		// Cluster Autoscaler removes a node only after it has been unneeded for 10 minutes.
		GrantLasts: 15 * time.Minute, ExpireAfter: 5 * time.Minute, PlaceholderLasts: 20 * time.Minute,
	}
}

func (o ControllerOptions) validate() error {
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
	case o.PlaceholderLasts < 4*o.Interval:
		return fmt.Errorf("--placeholder-lease must be at least four intervals, %s, to be renewed in time", 4*o.Interval)
	case o.ExpireAfter < 0:
		return fmt.Errorf("--expire-after must not be below zero, and is %s", o.ExpireAfter)
	default:
		return nil
	}
}

// RunController releases holds by fit, expires those of silent agents, and reserves what the scheduler does not count,
// until ctx ends. Of several that run, one leads. It returns an error only if it cannot start.
func RunController(ctx context.Context, api *rest.Config, options ControllerOptions) error {
	if err := options.validate(); err != nil {
		return err
	}
	// The host's name is only a help to people. The random part makes the identity unique.
	host, _ := os.Hostname()
	return controller.Run(ctx, api, controller.Config{
		Plan: plan.Config{
			Release: options.Release, GrantLasts: options.GrantLasts, ExpireAfter: options.ExpireAfter,
			Reserve: options.PlaceholderImage != "", PlaceholderLasts: options.PlaceholderLasts,
		},
		Interval: options.Interval, Namespace: options.Namespace, Identity: host + "_" + rand.Text(), LeaseLasts: options.LeaseLasts,
		AskTemplates: options.AskTemplates, Image: options.PlaceholderImage, PullSecrets: options.PullSecrets,
		DryRun: options.DryRun, Listen: options.Listen, Log: cmp.Or(options.Log, slog.Default()),
	})
}

// RunPlaceholder is the program in the controller's placeholder pods. It returns when the pod's time is up, or ctx ends.
func RunPlaceholder(ctx context.Context) error { return controller.RunPlaceholder(ctx) }
