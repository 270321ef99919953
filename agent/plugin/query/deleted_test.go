package query_test

import (
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/query"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

func TestOnlyAPodThatIsGoneIsCalledDeleted(t *testing.T) {
	web := query.Filter{Args: []string{"web"}}
	node := &report.Report{
		Unreadable: []actuals.Layer{actuals.LayerAPI},
		History:    []report.PodHistory{{Name: "web", UID: "a", Changes: []report.Change{{Kind: report.Restarted}}}},
	}
	if pods := query.FromHistory(node, web).Pods; len(pods) > 0 {
		t.Errorf("without the API: %+v", pods)
	}
	node.History[0].Changes[0].Kind = report.PodDeleted
	if pods := query.FromHistory(node, web).Pods; len(pods) != 1 || pods[0].Reason != verdict.Deleted {
		t.Errorf("with a recorded deletion: %+v", pods)
	}
	node.Pods = []report.Pod{{UID: "a"}}
	node.Findings = []report.Finding{{UID: "a", Reason: actuals.Orphan, Severity: actuals.Warning}}
	if pods := query.FromHistory(node, web).Pods; len(pods) != 1 || pods[0].Reason != actuals.Orphan {
		t.Errorf("as an orphan with no name: %+v", pods)
	}
}
