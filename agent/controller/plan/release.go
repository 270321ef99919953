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
	// NoRoom means that one of the node's pods would fit nowhere else.
	NoRoom Why = "NoRoom"
	// Stale means that the node's figures have expired, or are older than a resize.
	Stale Why = "Stale"
	// Incomplete means that the size of some replacement is not known.
	Incomplete Why = "Incomplete"
	// Unjudged means that a pod has a constraint that the controller cannot judge.
	Unjudged Why = "Unjudged"
)

// Kept is why a hold is kept. The zero Kept is no reason to keep it.
type Kept struct {
	Why     Why
	Message string
}

// verdict is a Kept, and when it was reached.
type verdict struct {
	Kept
	at time.Time
}

// afterWithdrawal is how long a node waits for another grant. After one that expired, it waits as long as that lasted.
const afterWithdrawal = time.Minute

// release looks after the grant that is in force, or else makes one.
func (p *Planner) release(v *view, plan *Plan) {
	search := &search{view: v, templates: p.templates}
	var held []*site
	busy := false
	for _, s := range v.sites {
		if s.hasGrant && p.review(s, search, busy, plan) {
			busy = true
		} else if s.isHeld() && !s.leaving {
			held = append(held, s)
		}
	}
	if !p.config.Release {
		return
	}
	p.inTurn(held)
	verdicts := make(map[string]verdict, len(held))
	plan.Kept = make(map[*Node]Kept, len(held))
	for _, s := range held {
		last, judged := p.kept[s.Name]
		if !judged {
			last.Kept = Kept{Why: Waiting}
		}
		if !busy && !search.isSpent() && !p.isResting(s, v.now) {
			last = verdict{Kept: search.judge(s), at: v.now}
		}
		if last.Kept == (Kept{}) {
			busy = true
			plan.add(p.grantTo(s, v.now))
			continue
		}
		verdicts[s.Name] = last
		plan.Kept[s.Node] = last.Kept
	}
	p.kept = verdicts
}

// review ends a node's grant if that is due. It reports whether the node still has its turn, which it keeps until it has
// gone or its agent holds it again. another says that some other node has a turn too.
func (p *Planner) review(s *site, search *search, another bool, plan *Plan) (hasTurn bool) {
	now := search.now
	end := func(kind Kind, ending grant.Ending, message string) {
		ended := grant.Grant{Since: s.grant.Since, Until: now.UTC().Truncate(time.Second), Ended: ending}
		plan.add(Action{Kind: kind, Node: s.Node, Grant: ended, Message: message})
	}
	inForce := s.grant.InForce(now)
	switch {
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
	case another:
		end(WithdrawRelease, grant.Withdrawn, "withdrawing the release: another node has one")
	default:
		if kept := search.judge(s); kept != (Kept{}) {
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
	rest := p.config.GrantLasts
	if s.grant.Ended == grant.Withdrawn {
		rest = min(rest, afterWithdrawal)
	}
	return now.Before(s.grant.Until.Add(rest))
}

func (p *Planner) grantTo(s *site, now time.Time) Action {
	since := now.UTC().Truncate(time.Second)
	return Action{
		Kind: GrantRelease, Node: s.Node, Grant: grant.Grant{Since: since, Until: since.Add(p.config.GrantLasts)},
		Message: fmt.Sprintf("releasing the hold for %s: the other nodes have room for this one's pods (%d) at their replacement size", p.config.GrantLasts, len(s.moving)),
	}
}
