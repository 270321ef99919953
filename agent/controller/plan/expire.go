package plan

import "time"

// maxExpiries is for one decision. A zone that dies takes hundreds of agents with it.
const maxExpiries = 20

// expireHolds removes the holds against Cluster Autoscaler that no agent looks after. Unlike Karpenter's, they never lapse.
//
// It waits for ExpireAfter from when it first sees one. After an outage of the API server all figures have expired, and
// the agents need that time to renew them.
func (p *Planner) expireHolds(v *view, plan *Plan) {
	silentSince := map[string]time.Time{}
	expiries := 0
	for _, s := range v.sites {
		why := abandoned(s.Node, v.now)
		if why == "" {
			continue
		}
		since, known := p.silentSince[s.Name]
		if !known {
			since = v.now
		}
		if v.now.Sub(since) >= p.config.ExpireAfter && expiries < maxExpiries {
			expiries++
			// The wait starts again, so that there is no fight with an agent that puts the hold back.
			since = v.now
			plan.add(Action{Kind: ExpireHold, Node: s.Node, Message: "removing the hold against Cluster Autoscaler: " + why})
		}
		silentSince[s.Name] = since
	}
	p.silentSince = silentSince
}

// abandoned says why a node's hold against Cluster Autoscaler should go, or returns "".
func abandoned(node *Node, now time.Time) string {
	switch {
	case !node.autoscalerHold:
		return ""
	case node.validUntil.IsZero():
		return "no agent publishes on the node"
	case now.After(node.validUntil):
		return "the agent is silent, and its figures expired at " + node.validUntil.Format(time.RFC3339)
	case !node.holdUntil.IsZero() && now.After(node.holdUntil):
		return "it was to end at " + node.holdUntil.Format(time.RFC3339)
	default:
		return ""
	}
}
