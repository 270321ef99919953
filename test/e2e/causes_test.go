//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// awaitReason waits until the annotation gives a pod a reason, with a severity.
func (s *scenario) awaitReason(name string, severity actuals.Severity, reason actuals.Reason) actuals.Pod {
	s.Helper()
	uid := s.pod(name).UID
	published := s.hurryAnnotation(fmt.Sprint(severity, " ", reason, " for ", name), func(a *actuals.Actuals) bool {
		entry, _ := a.Pod(uid)
		return entry.Severity == severity && slices.Contains(entry.Reasons, reason)
	})
	entry, _ := published.Pod(uid)
	return entry
}

// assertCauses checks that the findings above info are just these, each as "POD REASON FIELD CAUSE".
func assertCauses(t *testing.T, result *report.Report, want ...string) {
	t.Helper()
	var got []string
	for _, f := range result.Findings {
		if f.Severity.Exceeds(actuals.Info) {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(f.Pod, f.Reason, f.Field, f.Cause)), " "))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the alarms are:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func podIn(t *testing.T, result *report.Report, name string) report.Pod {
	t.Helper()
	i := slices.IndexFunc(result.Pods, func(pod report.Pod) bool { return pod.Name == name })
	if i < 0 {
		t.Fatalf("the report has no pod %s", name)
	}
	return result.Pods[i]
}
