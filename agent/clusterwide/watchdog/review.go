package watchdog

import (
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// chore is something to do on a node, once for each occasion.
type chore struct {
	node     string
	occasion int64
}

// review is what follows from one look at the cluster.
type review struct {
	// liveness has every node, by name.
	liveness map[string]actuals.Liveness
	// sweeps has the nodes whose True conditions must go, and expiries those whose hold must.
	sweeps, expiries map[chore]*node
}

// reviewer times how long nodes have had no agent. It does no I/O.
//
// It counts from when it first saw that, and not from a time in the API, so no two clocks are compared. And after an
// outage of the API server, the agents get the whole wait to come back.
type reviewer struct {
	options Options
	// uncheckedSince has the nodes whose conditions no agent looks after, and abandonedSince those whose hold none does.
	uncheckedSince, abandonedSince map[string]time.Time
}

// review takes the time by this machine's monotonic clock, and by the API server's.
func (r *reviewer) review(nodes []*node, agents []agent, now, serverNow time.Time) review {
	result := review{liveness: make(map[string]actuals.Liveness, len(nodes)), sweeps: map[chore]*node{}, expiries: map[chore]*node{}}
	uncheckedSince := map[string]time.Time{}
	abandonedSince := map[string]time.Time{}
	agentOn := combine(agents)
	for _, n := range nodes {
		present, hasAgent := agentOn[n.name]
		if !hasAgent {
			present.liveness = actuals.NotChecked
		}
		result.liveness[n.name] = present.liveness

		if r.options.Conditions && present.liveness != actuals.Checked {
			uncheckedSince[n.name] = sinceIn(r.uncheckedSince, n.name, now)
			// An agent writes True only while it is Ready, and it may have been so between two reviews.
			if now.Sub(uncheckedSince[n.name]) >= r.options.Grace {
				result.sweeps[chore{node: n.name, occasion: present.readinessChanged}] = n
			}
		}
		if r.options.Holds && n.isHeld && present.liveness == actuals.NotChecked {
			abandonedSince[n.name] = sinceIn(r.abandonedSince, n.name, now)
			// A blind agent puts its hold back. That is then removed once in each lease, and so there is no fight.
			leases := int64(now.Sub(abandonedSince[n.name]) / r.options.HoldLasts)
			hasEnded := !n.holdUntil.IsZero() && serverNow.After(n.holdUntil)
			if leases > 0 || hasEnded {
				result.expiries[chore{node: n.name, occasion: leases}] = n
			}
		}
	}
	r.uncheckedSince = uncheckedSince
	r.abandonedSince = abandonedSince
	return result
}

func sinceIn(known map[string]time.Time, node string, now time.Time) time.Time {
	if since, isKnown := known[node]; isKnown {
		return since
	}
	return now
}

// combine makes one agent of all that each node has. There are two during an upgrade, and the better one counts.
func combine(agents []agent) map[string]agent {
	byNode := make(map[string]agent, len(agents))
	for _, a := range agents {
		if other, hasOther := byNode[a.node]; hasOther {
			if other.liveness == actuals.Checked || a.liveness == actuals.NotChecked {
				a.liveness = other.liveness
			}
			a.readinessChanged = max(a.readinessChanged, other.readinessChanged)
		}
		byNode[a.node] = a
	}
	return byNode
}
