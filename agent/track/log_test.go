package track

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

func TestTheFirstReportLogsOnlyALayerThatIsStillUnreadable(t *testing.T) {
	unread := []*report.Finding{{Reason: actuals.Unverifiable, Severity: actuals.Info, Layer: actuals.LayerRuntime}}
	logOf := func(result *Result, changes Changes) string {
		var text strings.Builder
		log := changeLog{log: slog.New(slog.NewTextHandler(&text, nil))}
		log.record(result, changes)
		return text.String()
	}
	if text := logOf(&Result{}, Changes{IsFirst: true, Started: unread, Ended: unread}); text != "" {
		t.Errorf("a runtime that has answered meanwhile gives: %s", text)
	}
	blind := &Result{Unreadable: []actuals.Layer{actuals.LayerRuntime}}
	if text := logOf(blind, Changes{IsFirst: true, Started: unread}); !strings.Contains(text, "layer=runtime") {
		t.Errorf("a runtime that cannot be read gives: %s", text)
	}
}
