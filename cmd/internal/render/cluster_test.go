package render

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

func TestACloudsNodesFitEightyColumns(t *testing.T) {
	now := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	large := actuals.Amounts{CPU: 191_500, Memory: 1500<<30 + 512<<20}
	published := &actuals.Actuals{
		ObservedAt: now.Add(-9*time.Minute - 30*time.Second), Coverage: actuals.Coverage{Running: 250, Checked: 249},
		Totals: actuals.Totals{Scheduler: large, Corrected: large, Replacement: large},
		Pods:   []actuals.Pod{{Namespace: "shop", Name: "web-5d9c7b6f8-x2x9q", Severity: actuals.Critical, Reasons: []actuals.Reason{actuals.KernelMismatch}}},
		Hold: &actuals.Hold{
			Against: []actuals.Autoscaler{actuals.Karpenter}, Reason: actuals.Shrunk, Pods: []actuals.PodName{{Namespace: "shop", Name: "api-0"}},
			Since: now.Add(-time.Hour), Until: now.Add(23 * time.Hour),
		},
	}
	nodes := fleet.Fleet{At: now, Nodes: []fleet.Node{
		{Name: "ip-10-0-123-45.eu-central-1.compute.internal", State: actuals.Drift, Actuals: published},
		{Name: "windows-1", State: actuals.Unknown, Excluded: true, Problem: "no agent is meant to run there"},
	}}
	var out strings.Builder
	NewPage(&out, Terminal{Columns: 80}).Nodes(nodes, nodes.Totals())
	const want = `NAME
  STATE     AGE    CONTAINERS  SCHEDULER       CORRECTED       REPLACEMENT
                   CHECKED     CPU/MEMORY      CPU/MEMORY      CPU/MEMORY
    WORST FINDING
ip-10-0-123-45.eu-central-1.compute.internal
  Drift     9m30s  249/250     191.5/1500.5Gi  191.5/1500.5Gi  191.5/1500.5Gi
    critical KernelMismatch shop/web-5d9c7b6f8-x2x9q
windows-1
  Excluded  -      -           -               -               -
    no agent is meant to run there

HELD NODE
  REASON  SINCE              UNTIL
    DETAIL
ip-10-0-123-45.eu-central-1.compute.internal
  Shrunk  2030-01-02T11:00Z  2030-01-03T11:00Z
    against karpenter, for shop/api-0

2 nodes: 1 Drift, 1 excluded; 1 held. Checked 249 of 250 running containers.
CPU/memory requests: 191.5/1500.5Gi for the scheduler, 191.5/1500.5Gi corrected,
191.5/1500.5Gi for replacements.
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("(-want +got):\n%s\n%s", diff, out.String())
	}
}

func TestProgressIsOneLineAndOnlyOnATerminal(t *testing.T) {
	result := verdict.Result{Message: "Waiting: 1 of 2", Pods: []verdict.PodResult{
		{Name: strings.Repeat("w", 100), Verdict: verdict.Verdict{State: actuals.Resizing, Reason: actuals.ResizeDeferred}},
	}}
	var piped, shown strings.Builder
	NewProgress(&piped, Terminal{Columns: 80}).Show(result)
	NewProgress(&shown, Terminal{Columns: 80, Interactive: true}).Show(result)
	line, isErased := strings.CutPrefix(shown.String(), eraseLine)
	if piped.Len() > 0 || !isErased || len(line) != 79 || !strings.HasPrefix(line, "Waiting: 1 of 2; ResizeDeferred w") {
		t.Errorf("a pipe got %q, and a terminal %q", piped.String(), shown.String())
	}
}
