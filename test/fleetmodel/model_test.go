package fleetmodel

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
)

var (
	seeds     = flag.Int("seeds", 2, "how many runs each fleet of 100 nodes gets; smaller fleets get more")
	firstSeed = flag.Uint64("seed", 0, "the first seed")
)

const (
	// quiet is how long no node must go for a run to be over. It outlasts the first rests after a grant has expired.
	quiet = 90 * time.Minute
	// longest is when a run that is not over counts as a loop.
	longest = 12 * time.Hour
	// drainTakes is the time between two removals, as both autoscalers drain one node at a time by default.
	drainTakes = 20 * time.Second
)

// autoscaler is a model of one. It simulates a removal with the filters, at the size that the pods have now.
type autoscaler struct {
	name actuals.Autoscaler
	// unneededFor is how long a node must be removable before it is removed.
	unneededFor time.Duration
	// threshold is the utilization from which a node is not considered.
	threshold float64
}

func karpenter() autoscaler {
	return autoscaler{name: actuals.Karpenter, unneededFor: 30 * time.Second, threshold: 2}
}

func clusterAutoscaler() autoscaler {
	return autoscaler{name: actuals.ClusterAutoscaler, unneededFor: 10 * time.Minute, threshold: 0.5}
}

// outcome is how one run, or the sum of several, went.
type outcome struct {
	started, left int
	// used counts the grants that removed a node, and adding those of them that also added one.
	grants, used, adding int
	loops                int
	// thirtyGone is when there were first 30 nodes fewer. A sum has none.
	thirtyGone time.Duration
}

func (o *outcome) add(other outcome) {
	o.started += other.started
	o.left += other.left
	o.grants += other.grants
	o.used += other.used
	o.adding += other.adding
	o.loops += other.loops
}

func (o outcome) String() string {
	return fmt.Sprintf("%d of %d nodes are left; of %d grants, %d were used and %d added a node", o.left, o.started, o.grants, o.used, o.adding)
}

// run is one fleet under one autoscaler and one judge.
type run struct {
	*world
	autoscaler
	outcome
	candidateSince map[*node]time.Time
	// unfitAt has the version of the world at which the autoscaler last found no room for a node's pods.
	unfitAt   map[*node]int
	lastDrain time.Time
}

func simulate(t *testing.T, f fleet, a autoscaler, seed uint64, newJudge func(*run) func()) outcome {
	r := &run{world: newWorld(t, f, seed), autoscaler: a, candidateSince: map[*node]time.Time{}, unfitAt: map[*node]int{}, lastDrain: start}
	r.started = len(r.nodes)
	r.thirtyGone = longest
	judge := newJudge(r)
	for ; r.now.Sub(r.lastDrain) < quiet; r.now = r.now.Add(step) {
		if r.now.Sub(start) > longest {
			r.loops++
			break
		}
		r.settle()
		judge()
		r.scaleDown()
		if len(r.nodes) <= r.started-30 {
			r.thirtyGone = min(r.thirtyGone, r.now.Sub(start))
		}
	}
	r.left = len(r.nodes)
	return r.outcome
}

func (r *run) isBelowThreshold(n *node) bool {
	requested := n.info.GetRequested()
	whole := n.info.GetAllocatable()
	cpu := float64(requested.GetMilliCPU()) / float64(whole.GetMilliCPU())
	memory := float64(requested.GetMemory()) / float64(whole.GetMemory())
	return max(cpu, memory) < r.threshold
}

// fitElsewhere asks the filters about a node's pods, largest first.
func (r *run) fitElsewhere(n *node, size func(*pod) actuals.Amounts) bool {
	var objects []*corev1.Pod
	for _, p := range slices.SortedStableFunc(slices.Values(n.pods), func(a, b *pod) int { return cmp.Compare(size(b).CPU, size(a).CPU) }) {
		objects = append(objects, p.forFilters(size(p)))
	}
	return r.scheduler.fitAll(objects, r.infos(n))
}

func (r *run) scaleDown() {
	for _, n := range slices.Clone(r.nodes) {
		isHeld := n.hasCause() && !n.grant.InForce(r.now)
		if isHeld || n.isBlocked() || !r.isBelowThreshold(n) {
			delete(r.candidateSince, n)
			continue
		}
		r.candidateSince[n] = cmp.Or(r.candidateSince[n], r.now)
		// An autoscaler leaves a node alone for a while after it has added it, and so its pods are shrunk by then.
		isNew := r.now.Sub(n.object.CreationTimestamp.Time) <= settlesAfter
		if isNew || r.now.Sub(r.candidateSince[n]) < r.unneededFor || r.now.Sub(r.lastDrain) < drainTakes || r.unfitAt[n] == r.version {
			continue
		}
		if r.fitElsewhere(n, func(p *pod) actuals.Amounts { return p.size }) {
			r.drain(n)
		} else {
			r.unfitAt[n] = r.version
		}
	}
}

func (r *run) drain(n *node) {
	r.lastDrain = r.now
	r.nodes = slices.DeleteFunc(r.nodes, func(other *node) bool { return other == n })
	added := r.replace(n.pods)
	if !n.grant.InForce(r.now) {
		return
	}
	r.used++
	r.adding += min(added, 1)
	for _, other := range r.nodes[len(r.nodes)-added:] {
		other.wasAdded = true
	}
}

// byPlanner is the controller.
func byPlanner(r *run) func() {
	planner := plan.New(plan.DefaultConfig(), nil)
	return func() {
		for _, action := range planner.Decide(r.cluster(r.name), r.now).Actions {
			n := r.nodes[slices.IndexFunc(r.nodes, func(n *node) bool { return n.object.Name == action.Node.Name })]
			n.kept = nil
			n.grant = action.Grant
			n.object.Annotations[actuals.ReleaseKey] = action.Grant.String()
			switch action.Kind {
			case plan.GrantRelease:
				r.grants++
			case plan.ClearRelease:
				delete(n.object.Annotations, actuals.ReleaseKey)
			}
		}
	}
}

// byFilters is what to compare with. It releases one node at a time, whenever the filters find room for its pods at their
// size of creation. It is told which nodes a release added, and spares those.
func byFilters(r *run) func() {
	judgedAt := 0
	return func() {
		if judgedAt == r.version || slices.ContainsFunc(r.nodes, func(n *node) bool { return n.grant.InForce(r.now) }) {
			return
		}
		for _, n := range slices.SortedStableFunc(slices.Values(r.nodes), func(a, b *node) int { return cmp.Compare(len(a.pods), len(b.pods)) }) {
			isCandidate := n.hasCause() && !n.wasAdded && !n.isBlocked() && r.isBelowThreshold(n)
			if isCandidate && r.fitElsewhere(n, func(p *pod) actuals.Amounts { return p.created }) {
				r.grants++
				n.grant = grant.Grant{Until: r.now.Add(15 * time.Minute)}
				return
			}
		}
		judgedAt = r.version
	}
}

func TestReleaseByFitKeepsTheSaving(t *testing.T) {
	for _, a := range []autoscaler{karpenter(), clusterAutoscaler()} {
		for _, f := range fleets() {
			t.Run(string(a.name)+"/"+f.name, func(t *testing.T) {
				t.Parallel()
				var got, best outcome
				runs := 0
				for seed := *firstSeed; got.started < 100**seeds; seed++ {
					got.add(simulate(t, f, a, seed, byPlanner))
					best.add(simulate(t, f, a, seed, byFilters))
					runs++
				}
				t.Logf("%d runs\n  planner: %s\n  filters: %s", runs, got, best)
				if got.left*100 > best.left*105 {
					t.Errorf("%d nodes are left, which is more than 5%% above the %d that the filters leave", got.left, best.left)
				}
				if got.adding*100 > got.used*2 {
					t.Errorf("%d of %d grants that were used added a node", got.adding, got.used)
				}
				if got.loops > 0 {
					t.Errorf("the loop came back in %d runs", got.loops)
				}
			})
		}
	}
}

// All apps are shrunk, so that at least 30 nodes are below Cluster Autoscaler's threshold however the pods move.
func TestThirtyNodesGoWithinThirtyMinutes(t *testing.T) {
	f := fleets()[2]
	f.platformPods = 0
	f.shrunk = 1
	for _, a := range []autoscaler{karpenter(), clusterAutoscaler()} {
		t.Run(string(a.name), func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(*seeds) {
				got := simulate(t, f, a, *firstSeed+seed, byPlanner)
				t.Logf("30 were gone after %s; %s", got.thirtyGone, got)
				if got.thirtyGone > 30*time.Minute {
					t.Errorf("with seed %d, that is too late", *firstSeed+seed)
				}
			}
		})
	}
}
