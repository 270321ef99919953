package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
)

// Changes writes what has happened since the report before, and the verdict if that has changed too.
func (p *Page) Changes(before, after *report.Report) {
	for _, change := range after.Changes {
		text := fmt.Sprintf("%s %s: %s", subject(change.Namespace, change.Pod, change.UID), cmp.Or(change.Container, "(pod)"), happening(change))
		if started := startedIn(after, change); started != nil {
			text += ": " + started.Message
		}
		p.paragraph(change.At.UTC().Format(time.TimeOnly)+"  ", cell{text: text})
	}
	if before.State != after.State {
		p.verdict(after)
	}
}

// happening words a change, without its pod and container.
func happening(change report.Change) string {
	switch change.Kind {
	case report.ValueChanged:
		return fmt.Sprintf("%s %s %s%s", change.Stage, change.Field, fromTo(change), circumstances(change))
	case report.OOMKilled:
		return oomKill(change)
	case report.PodDeleted:
		if change.Unwatched {
			return "the pod had been deleted while no agent ran"
		}
		return "the pod was deleted"
	case report.Restarted:
		return "restarted"
	case report.FindingStarted:
		return fmt.Sprintf("%s %s", change.Severity, change.Reason)
	case report.FindingEnded:
		finding := strings.TrimSpace(string(change.Reason) + " " + string(change.Field))
		if change.Unwatched {
			return finding + " had ended while no agent ran"
		}
		return fmt.Sprintf("%s ended after %s", finding, change.At.Sub(change.Since).Round(time.Second))
	default:
		return string(change.Kind)
	}
}

// startedIn returns the finding whose start a change is, or nil.
func startedIn(r *report.Report, change report.Change) *report.Finding {
	for i := range r.Findings {
		finding := &r.Findings[i]
		isSamePlace := finding.UID == change.UID && finding.Container == change.Container && finding.Field == change.Field
		if change.Kind == report.FindingStarted && isSamePlace && finding.Reason == change.Reason {
			return finding
		}
	}
	return nil
}
