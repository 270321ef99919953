// Package plan decides what the controller does next. It does no I/O.
package plan

import (
	"time"
	"unique"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
	"github.com/kube-actuary/actuary/agent/actuals"
)

// Config says what to plan.
type Config struct {
	// Release grants releases, each of which lasts for GrantLasts. At most MaxGrants are under way at once.
	Release    bool
	GrantLasts time.Duration
	MaxGrants  int
	// UtilizationThreshold is Cluster Autoscaler's --scale-down-utilization-threshold.
	UtilizationThreshold float64
	// PlaceholderImage is an image of this program. If it is empty, nothing is reserved.
	PlaceholderImage string
	// PlaceholderLasts is how long a placeholder lasts unless it is renewed.
	PlaceholderLasts time.Duration
}

// DefaultConfig releases holds, and reserves nothing.
func DefaultConfig() Config {
	// Cluster Autoscaler removes a node only after it has been unneeded for 10 minutes.
	return Config{Release: true, GrantLasts: 15 * time.Minute, MaxGrants: 20, UtilizationThreshold: 0.5, PlaceholderLasts: 20 * time.Minute}
}

// Cluster is what the controller knows at one time.
type Cluster struct {
	Nodes []*Node
	// Pods has all that have not finished, placeholders included.
	Pods []*PodFacts
	// Placeholders has finished ones too.
	Placeholders []*Placeholder
	Budgets      []*Budget
}

// Kind is a kind of action. It is also the reason of the action's Event.
type Kind string

// The kinds.
const (
	GrantRelease      Kind = "ReleaseGranted"
	WithdrawRelease   Kind = "ReleaseWithdrawn"
	ExpireRelease     Kind = "ReleaseExpired"
	ClearRelease      Kind = "ReleaseCleared"
	MarkAdded         Kind = "ReleaseAddedNode"
	CreatePlaceholder Kind = "PlaceholderCreated"
	RenewPlaceholder  Kind = "PlaceholderRenewed"
	DeletePlaceholder Kind = "PlaceholderDeleted"
)

// Action is one write to the API.
type Action struct {
	Kind Kind
	Node *Node
	// Message says why. It is empty for routine that needs no Event.
	Message string
	// Grant is the annotation to write, in GrantRelease, WithdrawRelease, ExpireRelease and MarkAdded.
	Grant grant.Grant
	// Placeholder is the one to create, renew or delete, as it should be afterwards.
	Placeholder Placeholder
}

// Plan is the result of one decision.
type Plan struct {
	// Actions is ordered most urgent first.
	Actions []Action
	// Kept says, for each node that stays held, why it is not released.
	Kept map[*Node]Kept
	// Uncounted is what the kernel holds and the scheduler does not count, and Reserved the part that placeholders take.
	Uncounted, Reserved actuals.Amounts
}

// Planner makes one decision after another. It is not safe for concurrent use.
type Planner struct {
	config    Config
	templates Templates
	// kept has the last verdict on each held node, by name.
	kept map[string]keptSince
	// releases has the workloads that were lately on a released node.
	releases map[unique.Handle[Owner]]release
}

// New returns a Planner. templates may be nil.
func New(config Config, templates Templates) *Planner {
	return &Planner{config: config, templates: templates, releases: map[unique.Handle[Owner]]release{}}
}

// Decide returns what to do now.
func (p *Planner) Decide(cluster Cluster, now time.Time) Plan {
	view := newView(cluster, now)
	var plan Plan
	p.release(view, &plan)
	p.reserve(view, &plan)
	return plan
}

func (p *Plan) add(action Action) { p.Actions = append(p.Actions, action) }
