package watchdog

import (
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// task is something to do on a node, once for each occasion.
type task struct {
	node     string
	occasion int64
}

// review is what follows from one look at the cluster.
type review struct {
	// liveness has every node, by name.
	liveness map[string]actuals.Liveness
	// sweeps has the nodes whose True conditions must go, and expiries those whose hold must.
	sweeps, expiries map[task]*node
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
	result := review{liveness: make(map[string]actuals.Liveness, len(nodes)), sweeps: map[task]*node{}, expiries: map[task]*node{}}
	uncheckedSince := map[string]time.Time{}
	abandonedSince := map[string]time.Time{}
	agentOn := combine(agents)
	for _, n := range nodes {
		present := believed(agentOn[n.name], n, serverNow)
		result.liveness[n.name] = present.liveness

		if r.options.Conditions && present.liveness != actuals.Checked {
			uncheckedSince[n.name] = sinceIn(r.uncheckedSince, n.name, now)
			// An agent writes True only while it is Ready, and it may have been so between two reviews.
			if now.Sub(uncheckedSince[n.name]) >= r.options.Grace {
				result.sweeps[task{node: n.name, occasion: present.readinessChanged}] = n
			}
		}
		if r.options.Holds && n.isHeld && present.liveness == actuals.NotChecked {
			abandonedSince[n.name] = sinceIn(r.abandonedSince, n.name, now)
			// A blind agent puts its hold back. That is then removed once in each lease, and so there is no fight.
			leases := int64(now.Sub(abandonedSince[n.name]) / r.options.HoldLasts)
			hasEnded := !n.holdUntil.IsZero() && serverNow.After(n.holdUntil)
			if leases > 0 || hasEnded {
				result.expiries[task{node: n.name, occasion: leases}] = n
			}
		}
	}
	r.uncheckedSince = uncheckedSince
	r.abandonedSince = abandonedSince
	return result
}

// believed returns a node's agent, which is the zero agent if there is none, as far as its readiness can be believed. That
// is only as current as kubelet's last report, so the Node must be Ready too, and the agent's own annotation current.
func believed(reported agent, n *node, serverNow time.Time) agent {
	hasExpired := !serverNow.Before(n.validUntil)
	if reported.liveness == "" || n.isDown || hasExpired {
		reported.liveness = actuals.NotChecked
	}
	// An agent on a node that is down may live on, and write True again. So each further sign of its death is a new occasion.
	if n.isDown {
		reported.readinessChanged = max(reported.readinessChanged, n.downSince.Unix())
	}
	if hasExpired {
		reported.readinessChanged = max(reported.readinessChanged, n.validUntil.Unix())
	}
	return reported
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
