package track

import (
	"time"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/verify"
)

// sharesGrace is how long a weight above the pods must have been wrong to be reported. kubelet updates them once a minute.
const sharesGrace = 2 * time.Minute

// trackedNode is all that is remembered about the node itself.
type trackedNode struct {
	settler settle.Settler
	// nextVerdict is when what is reported changes although no layer does, or zero.
	nextVerdict time.Time
	// shares is from the last full observation, and lastingShares has those of its findings that are reported.
	shares        verify.Shares
	lastingShares []*verify.Finding
}

func (p pass) judgeNode(reading *observation.Reading, sums verify.Sums) *verify.NodeVerdict {
	past := p.node.settler.Past(true)
	if p.options.Mode == Recording {
		past.IsConfirmed = nil
	}
	verdict := verify.JudgeNode(reading, p.facts, sums, past)
	if reading.IsFull {
		p.judgeShares(reading, sums)
	}
	outcome := p.node.settler.Update(settle.Verdict{
		At: p.now, Findings: append(verdict.Findings, p.node.lastingShares...), Suspects: verdict.Suspects,
		CouldSee: verdict.CouldSee, IsFirstSight: !p.wasInSight,
	})
	p.recordOutcome(outcome)
	p.node.nextVerdict = p.node.settler.NextVerdict(p.now)
	verdict.Findings = outcome.Findings
	verdict.Shares = p.node.shares
	return verdict
}

func (p pass) judgeShares(reading *observation.Reading, sums verify.Sums) {
	p.node.shares = verify.JudgeShares(reading, p.facts, sums, verify.Past{Open: p.node.shares.Findings})
	p.node.lastingShares = nil
	isOneReport := p.options.Mode == Once || p.options.Mode == Recording
	for _, finding := range p.node.shares.Findings {
		if isOneReport || p.now.Sub(finding.Since) >= sharesGrace {
			p.node.lastingShares = append(p.node.lastingShares, finding)
		}
	}
}
