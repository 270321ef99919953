package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
)

// Why is a reason to keep a hold.
type Why string

// The reasons.
const (
	// Waiting means that it is not the node's turn.
	Waiting Why = "Waiting"
	// NoRoom means that the other nodes have too little room for the node's pods.
	NoRoom Why = "NoRoom"
	// Stale means that the node's figures have expired, or are older than a resize.
	Stale Why = "Stale"
	// Incomplete means that the size of some replacement is not known.
	Incomplete Why = "Incomplete"
	// Blocked means that the autoscaler would not evict one of the node's pods.
	Blocked Why = "Blocked"
	// AboveThreshold means that the node is too busy for Cluster Autoscaler to consider.
	AboveThreshold Why = "AboveThreshold"
	// Added means that an earlier release caused the node to be added.
	Added Why = "Added"
)

// Whys returns all the reasons.
func Whys() []Why { return []Why{Waiting, NoRoom, Stale, Incomplete, Blocked, AboveThreshold, Added} }

// Kept is why a hold is kept. The zero Kept is no reason to keep it.
type Kept struct {
	Why     Why
	Message string
}

// keptSince is a Kept, and when that was decided.
type keptSince struct {
	Kept
	at time.Time
}

const (
	// afterWithdrawal is how long a node waits for another grant.
	afterWithdrawal = time.Minute
	// After a grant has expired, a node waits as long as that lasted, and twice as long each further time up to 32 times.
	mostDoublings = 5
)

// release looks after the grants that are in force, and makes more on the room that those leave.
func (p *Planner) release(v *view, plan *Plan) {
	p.markAdded(v, plan)
	search := &search{view: v, templates: p.templates}
	var held []*site
	underWay := 0
	for _, s := range v.sites {
		if s.hasGrant && p.review(s, search, plan) {
			underWay++
		} else if s.isHeld() && !s.leaving {
			held = append(held, s)
		}
	}
	if !p.config.Release {
		return
	}
	p.inTurn(held)
	verdicts := make(map[string]keptSince, len(held))
	plan.Kept = make(map[*Node]Kept, len(held))
	for _, s := range held {
		last, judged := p.kept[s.Name]
		if !judged {
			last.Kept = Kept{Why: Waiting}
		}
		switch {
		case s.wasAdded:
			last.Kept = Kept{Added, "a release caused this node to be added, so releasing it would add another"}
		case underWay < p.config.MaxGrants && !search.isSpent() && !p.isResting(s, v.now):
			last = keptSince{Kept: p.obstacleOn(s, search), at: v.now}
			if last.Kept == (Kept{}) {
				last.Kept = search.claimRoom(s, underWay == 0)
			}
		}
		if last.Kept == (Kept{}) {
			underWay++
			plan.add(p.grantTo(s, v.now))
			continue
		}
		verdicts[s.Name] = last
		plan.Kept[s.Node] = last.Kept
	}
	p.kept = verdicts
}

// review ends a node's grant if that is due. It reports whether the release is under way, which it is until the node has
// gone or its agent holds it again.
func (p *Planner) review(s *site, search *search, plan *Plan) (isUnderWay bool) {
	now := search.now
	end := func(kind Kind, ending grant.Ending, message string) {
		ended := s.grant
		ended.Until = now.UTC().Truncate(time.Second)
		ended.Ended = ending
		if ending == grant.Expired {
			ended.Expiries++
		}
		plan.add(Action{Kind: kind, Node: s.Node, Grant: ended, Message: message})
	}
	inForce := s.grant.InForce(now)
	switch {
	case s.wasAdded:
		return false
	// The node's own pods are taking the room now, so the fit is not judged again.
	case s.leaving:
		return inForce
	case !s.isHeld():
		plan.add(Action{Kind: ClearRelease, Node: s.Node})
		return inForce
	case s.grant.Ended != "":
		return s.figures.Hold.Released && s.hasCurrentFigures(now) && now.Sub(s.grant.Until) < afterWithdrawal
	case !inForce:
		end(ExpireRelease, grant.Expired, "the release has expired, as no autoscaler removed the node; the hold returns")
	case !p.config.Release:
		end(WithdrawRelease, grant.Withdrawn, "withdrawing the release: releasing is turned off")
	default:
		if kept := search.keepRoom(s); kept != (Kept{}) {
			end(WithdrawRelease, grant.Withdrawn, "withdrawing the release: "+kept.Message)
		}
	}
	return true
}

// inTurn orders held nodes by when they were last judged or released. One decision may not get through all of them, and
// an autoscaler may never take a certain node. Among equals, the node with the fewest pods to move comes first.
func (p *Planner) inTurn(held []*site) {
	lastTurn := func(s *site) time.Time {
		if judged := p.kept[s.Name].at; judged.After(s.grant.Until) {
			return judged
		}
		return s.grant.Until
	}
	slices.SortStableFunc(held, func(a, b *site) int {
		return cmp.Or(lastTurn(a).Compare(lastTurn(b)), cmp.Compare(len(a.moving), len(b.moving)))
	})
}

// isResting reports whether a node's last grant ended too recently for another.
func (p *Planner) isResting(s *site, now time.Time) bool {
	var rest time.Duration
	switch s.grant.Ended {
	case grant.Withdrawn:
		rest = min(p.config.GrantLasts, afterWithdrawal)
	case grant.Expired:
		rest = p.config.GrantLasts << min(max(s.grant.Expiries-1, 0), mostDoublings)
	}
	return now.Before(s.grant.Until.Add(rest))
}

func (p *Planner) grantTo(s *site, now time.Time) Action {
	since := now.UTC().Truncate(time.Second)
	return Action{
		Kind: GrantRelease, Node: s.Node, Grant: grant.Grant{Since: since, Until: since.Add(p.config.GrantLasts), Expiries: s.grant.Expiries},
		Message: fmt.Sprintf("releasing the hold for %s: the other nodes have room for this one's pods (%d) at their replacement size", p.config.GrantLasts, len(s.moving)),
	}
}
