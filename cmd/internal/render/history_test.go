package render

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/report"
)

func TestADeletedPodIsExplainedFromTheHistory(t *testing.T) {
	const (
		app     = `"container":"app","field":"memory.limit",`
		raised  = app + `"kind":"ValueChanged","from":{"memory":"64Mi"},"to":{"memory":"128Mi"}`
		lowered = app + `"from":{"memory":"128Mi"},"to":{"memory":"24Mi"}`
	)
	const node = `{"node":"node-1","history":[
		{"namespace":"shop","name":"web-0","uid":"old","changes":[
			{"at":"2026-12-24T10:00:00Z","kind":"OOMKilled",` + app + `"from":{"memory":"64Mi"},"to":{"memory":"64Mi"},"imposedBy":"container","limitWasLower":true},
			{"at":"2026-12-24T10:05:00Z","kind":"PodDeleted","unwatched":true}]},
		{"namespace":"shop","name":"web-0","uid":"new","dropped":3,"changes":[
			{"at":"2026-12-24T23:59:00Z","stage":"spec",` + raised + `},
			{"at":"2026-12-24T23:59:01Z","stage":"kernel",` + raised + `},
			{"at":"2026-12-25T08:35:16Z","kind":"ValueChanged","stage":"kernel","noResize":true,"writer":{"program":"sh","unit":"tune.service"},` + lowered + `},
			{"at":"2026-12-25T08:35:17Z","kind":"FindingStarted","reason":"KernelMismatch","severity":"critical",` + lowered + `},
			{"at":"2026-12-25T08:35:26Z","kind":"OOMKilled","imposedBy":"container",` + lowered + `},
			{"at":"2026-12-25T08:35:28Z","kind":"Restarted","container":"app"},
			{"at":"2026-12-25T08:35:28Z","kind":"FindingEnded","reason":"KernelMismatch","since":"2026-12-25T08:35:16Z",` + lowered + `},
			{"at":"2026-12-25T09:00:00Z","kind":"PodDeleted"}]}]}`
	const want = `Deleted: shop/web-0 was on node-1

Before      another pod of this name, with the UID old; 2026-12-24, UTC
            10:00:00 app: OOM-killed below its limit; the cgroup was gone before the lower one could
                     be read (allocated: 64Mi)
            10:05:00 the pod had been deleted while no agent ran
History     2026-12-24, UTC
            23:59:00 app: memory.limit 64Mi -> 128Mi (spec, kernel)
            2026-12-25, UTC
            08:35:16 app: memory.max 128Mi -> 24Mi, with no resize, written by sh in tune.service
            08:35:17 app: critical KernelMismatch: memory.limit is 24Mi, not 128Mi
            08:35:26 app: OOM-killed by the container's cgroup, whose limit was last read as 24Mi
                     (allocated: 128Mi)
            08:35:28 app: restarted
            08:35:28 app: KernelMismatch memory.limit ended after 12s
            09:00:00 the pod was deleted
            The agent had no room to keep 3 earlier changes.
`
	var checked report.Report
	if err := json.Unmarshal([]byte(node), &checked); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	NewPage(&out, Terminal{}).ExplainPods(query.FromHistory(&checked, query.Filter{Args: []string{"web-0"}}), Summed)
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
