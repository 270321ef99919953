package events

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

// Findings records an Event when a finding above info starts, and one when it ends.
type Findings struct {
	Recorder *Recorder
	// open is nil before the first report.
	open map[verify.Key]report.Finding
}

// Update takes the next report, and the Node as it was before that report was published.
func (f *Findings) Update(r *report.Report, node *corev1.Node) {
	// While the node is out of sight its findings are missing, and that is not their end.
	if r.State == actuals.Unknown && r.Coverage.Checked == 0 {
		return
	}
	open := map[verify.Key]report.Finding{}
	for _, finding := range r.Findings {
		if !finding.Severity.Exceeds(actuals.Info) {
			continue
		}
		key := verify.KeyOf(finding)
		open[key] = finding
		if _, known := f.open[key]; !known && (f.open != nil || !wasPublished(finding, node)) {
			f.Recorder.Record(podOf(finding), corev1.EventTypeWarning, string(finding.Reason), strings.TrimPrefix(finding.Container+": "+finding.Message, ": "))
		}
	}
	for key, finding := range f.open {
		if _, still := open[key]; !still {
			what := strings.Join(strings.Fields(finding.Container+" "+string(finding.Field)+" "+string(finding.Reason)), " ")
			f.Recorder.Record(podOf(finding), corev1.EventTypeNormal, string(finding.Reason)+"Ended", what+" has ended")
		}
	}
	f.open = open
}

func podOf(finding report.Finding) Pod {
	return Pod{Namespace: finding.Namespace, Name: finding.Pod, UID: finding.UID}
}

// wasPublished reports whether an earlier agent knew of a finding, and so has recorded its start.
func wasPublished(finding report.Finding, node *corev1.Node) bool {
	if node == nil {
		return false
	}
	published, err := actuals.Read(node, time.Time{})
	if err != nil {
		return false
	}
	pod, listed := published.Pod(finding.UID)
	return slices.Contains(pod.Reasons, finding.Reason) || !listed && published.Omitted > 0 && published.Counts[finding.Reason] > 0
}
