package verify

import (
	"maps"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// Ledger remembers what the pods at rest add to a report, so that an observation can leave them out.
//
// A pod is at rest if it is as allocated but for rounding, and only a change to one of its layers can alter that.
// The zero Ledger is empty, and its first observation must have all pods.
type Ledger struct {
	// shares is by the UID that kubelet knows.
	shares map[string]share
	sum    share
	// premises is what those pods were judged under.
	premises premises
	restless []string
	stale    bool
}

type share struct {
	tally    tally
	traits   traits
	findings counts[actuals.Reason]
}

func (s *share) add(sign sign, part share) {
	s.tally.add(sign, part.tally)
	s.traits.add(sign, part.traits)
	s.findings.add(sign, part.findings)
}

// Needs returns the pods that the next observation must have even if they have not changed, or that it must have all.
func (l *Ledger) Needs() (uids []string, all bool) {
	if l == nil {
		return nil, true
	}
	return l.restless, l.stale || l.shares == nil
}

// open forgets the pods that an observation has, and returns the sum of the others.
func (l *Ledger) open(observation *Observation) (others share) {
	if l == nil {
		return others
	}
	if l.restless = nil; observation.Only == nil {
		*l = Ledger{shares: map[string]share{}}
	}
	for uid := range observation.Only {
		l.sum.add(minus, l.shares[uid])
		delete(l.shares, uid)
	}
	others.add(plus, l.sum)
	return others
}

// assume notes what pods are now judged under. If that has changed, those that were left out may be judged wrongly.
func (l *Ledger) assume(now premises) {
	if l == nil {
		return
	}
	same := now.blind == l.premises.blind && now.quotaInForce == l.premises.quotaInForce && maps.Equal(now.weightRules, l.premises.weightRules)
	l.premises, l.stale = now, l.stale || !same && len(l.shares) > 0
}

// enter takes a pod that has been checked, and its findings.
func (l *Ledger) enter(p *podCheck, findings []report.Finding) {
	if l == nil {
		return
	}
	ending := kubelet.IsFinished(p.pod) || p.pod.DeletionTimestamp != nil
	atRest := !p.node.blind && !p.withheld && (!ending || !p.isPopulated())
	part := share{tally: p.tally, traits: p.traits}
	for i := range findings {
		reason := findings[i].Reason
		atRest = atRest && (reason == actuals.Rounded || reason == actuals.QuotaDisabled)
		part.findings.add(plus, counts[actuals.Reason]{reason: 1})
	}
	uid := kubelet.UID(p.pod)
	if !atRest {
		l.keep(uid)
		return
	}
	l.sum.add(plus, part)
	// Two Pods can claim one UID, through the mirror annotation.
	part.add(plus, l.shares[uid])
	l.shares[uid] = part
}

func (l *Ledger) keep(uid string) {
	if l != nil {
		l.restless = append(l.restless, uid)
	}
}
