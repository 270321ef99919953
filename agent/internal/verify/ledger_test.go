package verify_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

// figures is all that the daemon publishes from a digest.
type figures struct {
	Report report.Report
	Counts map[actuals.Reason]int
	Alarms []string
}

func figuresOf(digest verify.Digest) figures {
	f := figures{Report: *digest.Report, Counts: map[actuals.Reason]int{}, Alarms: summary(digest.Report, actuals.Warning)}
	maps.Copy(f.Counts, digest.Resting)
	for _, finding := range digest.Findings {
		f.Counts[finding.Reason]++
	}
	f.Report.Findings, f.Report.Pods = nil, nil
	return f
}

// change does something to a node, and returns the pod that it touched.
func change(t *rapid.T, m machine, pods *[]*pod, step int) *pod {
	i := rapid.IntRange(0, len(*pods)-1).Draw(t, "pod")
	p := (*pods)[i]
	switch kind := rapid.IntRange(0, 4).Draw(t, "change"); {
	case kind == 0 && len(*pods) > 1:
		*pods = slices.Delete(*pods, i, i+1)
	case kind == 1:
		spoil(t, m, drawTarget(t, m, []*pod{p}))
	case kind == 2 && changeSpec(t, m, p):
		steps := m.resizeSteps(p)
		for _, step := range steps[:rapid.IntRange(0, len(steps)).Draw(t, "steps")] {
			step()
		}
	default:
		// After an upgrade of the runtime, new pods can outvote the old on the weight rule.
		m.quadratic = oneIn(t, 2, "quadratic")
		p = drawPod(t, m, fmt.Sprint("new", step))
		*pods = append(*pods, p)
	}
	return p
}

func TestCheckingOnlyWhatChangedGivesTheWholeNodesFigures(t *testing.T) {
	leftOut := 0
	rapid.Check(t, func(t *rapid.T) {
		m, pods := drawNode(t)
		options := verify.Options{Ledger: &verify.Ledger{}}
		verify.Verify(m.observe(pods...), options)
		for step := range 4 {
			only := map[string]bool{change(t, m, &pods, step).uid(): true}
			restless, _ := options.Ledger.Needs()
			for _, uid := range restless {
				only[uid] = true
			}
			some := m.observe(slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !only[p.uid()] })...)
			some.Only = only
			got := verify.Verify(some, options)
			if _, all := options.Ledger.Needs(); all {
				got = verify.Verify(m.observe(pods...), options)
			}
			leftOut += len(pods) - len(got.Pods)
			if diff := cmp.Diff(figuresOf(verify.Verify(m.observe(pods...), verify.Options{}).Digest), figuresOf(got.Digest)); diff != "" {
				t.Fatalf("(-whole +in part):\n%s", diff)
			}
		}
	})
	if leftOut == 0 {
		t.Error("no pod was ever left out")
	}
}
