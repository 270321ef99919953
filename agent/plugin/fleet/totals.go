package fleet

import "github.com/kube-actuary/actuary/agent/actuals"

// Totals sums up a Fleet. The figures are those of the nodes whose annotation can be relied on.
type Totals struct {
	// States leaves out the excluded nodes.
	States   Counts
	Excluded int
	// Held counts the nodes that an autoscaler may not remove at present.
	Held int
	// NewerKubelets counts those with a kubelet of a release that Actuary does not know.
	NewerKubelets                     int
	Coverage                          actuals.Coverage
	Scheduler, Corrected, Replacement actuals.Amounts
}

// Totals adds up the nodes.
func (f Fleet) Totals() Totals {
	totals := Totals{States: Counts{}}
	for _, node := range f.Nodes {
		if node.Excluded {
			totals.Excluded++
			continue
		}
		totals.States[node.State]++
		if node.Problem == "" {
			totals.add(node.Actuals)
		}
	}
	return totals
}

func (t *Totals) add(published *actuals.Actuals) {
	t.Scheduler = t.Scheduler.Add(published.Totals.Scheduler)
	t.Corrected = t.Corrected.Add(published.Totals.Corrected)
	t.Replacement = t.Replacement.Add(published.Totals.Replacement)
	t.Coverage.Running += published.Coverage.Running
	t.Coverage.Checked += published.Coverage.Checked
	if published.KubeletIsNewer {
		t.NewerKubelets++
	}
	if hold := published.Hold; hold != nil && !hold.DryRun && !hold.Released {
		t.Held++
	}
}
