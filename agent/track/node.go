package track

import (
	"time"

	"github.com/kube-actuary/actuary/agent/diagnose"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/verify"
)

// sharesGrace is how long a weight above the pods must have been wrong to be reported. kubelet updates them once a minute.
const sharesGrace = 2 * time.Minute

// trackedNode is all that is remembered about the node itself.
type trackedNode struct {
	settler settle.Settler
	// shares is from the last full reading, which was made at sharesAt.
	shares   verify.Shares
	sharesAt time.Time
}

// judgeNode takes the node itself through the stages.
func (p pass) judgeNode(reading *observation.Reading, demand verify.Demand) []*report.Finding {
	verdict := verify.JudgeNode(reading, p.facts, demand)
	if reading.IsFull {
		p.node.takeShares(verify.JudgeShares(reading, p.facts, demand), p.now)
	}
	candidates := verify.Copies(verdict.Candidates)
	isOneReport := p.options.Mode == Once || p.options.Mode == Recording
	for _, finding := range p.node.shares.Candidates {
		if isOneReport || p.node.sharesAt.Sub(finding.Since) >= sharesGrace {
			candidates = append(candidates, finding.Copy())
		}
	}
	outcome := p.node.settler.Update(settle.Input{
		At: p.now, Candidates: candidates, CouldSee: verdict.CouldSee, IsFirstSight: !p.wasInSight, IsFinal: p.options.Mode == Recording,
	})
	findings := outcome.Complete(diagnose.Node(outcome.Findings))
	p.recordOutcome(outcome)
	return findings
}

func (n *trackedNode) takeShares(shares verify.Shares, now time.Time) {
	shares.Candidates = verify.Copies(shares.Candidates)
	for _, finding := range shares.Candidates {
		finding.Since = now
		if earlier := verify.Find(n.shares.Candidates, finding.Key()); earlier != nil {
			finding.Since = earlier.Since
		}
	}
	n.shares = shares
	n.sharesAt = now
}
