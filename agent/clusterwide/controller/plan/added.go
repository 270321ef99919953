package plan

import (
	"fmt"
	"maps"
	"time"
	"unique"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
)

const (
	// startsWithin is how long after a drain a node that was added for its pods may take to run them.
	startsWithin = 10 * time.Minute
	// addedFor is how long such a node gets no grant. By default, its hold has ended by then.
	addedFor = 24 * time.Hour
)

// release is the time in which a workload's pods were on a node that was released.
type release struct{ since, until time.Time }

// markAdded finds the nodes that a release caused to be added. Releasing one would be the loop again, only slower.
//
// No autoscaler says why it added a node. One is taken to be such if it is newer than a release, and soon runs a pod
// of a workload that the release moved. The mark is on the Node, and so outlasts the controller.
func (p *Planner) markAdded(v *view, plan *Plan) {
	maps.DeleteFunc(p.releases, func(_ unique.Handle[Owner], r release) bool { return v.now.Sub(r.until) > startsWithin })
	for _, s := range v.sites {
		if s.grant.InForce(v.now) || (s.leaving && s.hasGrant && !s.wasAdded) {
			p.noteRelease(s, v.now)
		}
	}
	for _, s := range v.sites {
		if s.hasGrant || s.leaving || v.now.Sub(s.created) > startsWithin {
			continue
		}
		for _, pod := range s.moving {
			if r, wasMoved := p.releases[pod.owner]; wasMoved && s.created.After(r.since) {
				s.wasAdded = true
				since := v.now.UTC().Truncate(time.Second)
				plan.add(Action{
					Kind: MarkAdded, Node: s.Node, Grant: grant.Grant{Since: since, Until: since.Add(addedFor), Ended: grant.Added},
					Message: fmt.Sprintf("the node seems to have been added for pod %s, whose workload a release moved; it gets no grant for %s", pod.name, addedFor),
				})
				break
			}
		}
	}
}

func (p *Planner) noteRelease(s *site, now time.Time) {
	for _, pod := range s.moving {
		r, isKnown := p.releases[pod.owner]
		if !isKnown || s.grant.Since.Before(r.since) {
			r.since = s.grant.Since
		}
		r.until = now
		p.releases[pod.owner] = r
	}
}
