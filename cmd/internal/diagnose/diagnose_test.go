package diagnose_test

import (
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/diagnose"
)

func TestCausesThatOnlyKubeletsMessageShows(t *testing.T) {
	for _, c := range []struct {
		reason        actuals.Reason
		message, want string
	}{
		{actuals.ResizeInProgress, `cannot decrease memory limits: missing container "app" memory usage`, "measured the usage"},
		{actuals.ResizeFailed, "cannot decrease memory limits: missing pod memory usage", "measured the usage"},
		{actuals.ResizeFailed, `unable to read memory usage for pod "web"`, "measured the usage"},
		{actuals.ResizeFailed, "cannot write the cgroup", "refused the new size"},
		{actuals.ResizeInProgress, "kubelet is applying the new size", ""},
	} {
		got := diagnose.Pod(&report.Report{}, &report.Pod{}, []report.Finding{{Reason: c.reason, Message: c.message}})
		if (len(got) == 0) != (c.want == "") || len(got) > 0 && !strings.Contains(got[0].Cause, c.want) {
			t.Errorf("%s %q: got %+v, want %q", c.reason, c.message, got, c.want)
		}
	}
}
