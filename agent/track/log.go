package track

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/report"
)

// changeLog logs what changes from one pass to the next, and nothing else.
type changeLog struct {
	log      *slog.Logger
	state    actuals.State
	inOutage bool
}

func (l *changeLog) outage(err error) {
	if errors.Is(err, kube.ErrNotSynced) {
		return
	}
	switch {
	case err != nil && !l.inOutage:
		l.log.Warn("cannot read the API", "error", err)
	case err == nil && l.inOutage:
		l.log.Info("the API can be read again")
	}
	l.inOutage = err != nil
}

func (l *changeLog) record(result *Result, changes Changes) {
	isWorthLogging := func(finding *report.Finding) bool {
		// A layer that was merely slow to answer before the first report is no news.
		wasOnlySlow := changes.IsFirst && !slices.Contains(result.Unreadable, finding.Layer)
		return finding.IsAlarm() || (finding.Layer != "" && !wasOnlySlow)
	}
	for _, finding := range changes.Ended {
		if isWorthLogging(finding) {
			l.about(finding).Info("finding ended")
		}
	}
	for _, finding := range changes.Started {
		if isWorthLogging(finding) {
			l.about(finding).Warn(finding.Message, "severity", finding.Severity)
		}
	}
	if result.State != l.state {
		l.log.Info("state changed", "state", result.State, "containersChecked", result.Coverage.Checked)
	}
	l.state = result.State
}

func (l *changeLog) about(finding *report.Finding) *slog.Logger {
	log := l.log.With("reason", finding.Reason)
	for _, attribute := range []slog.Attr{
		slog.String("namespace", finding.Namespace), slog.String("pod", finding.Pod), slog.String("container", finding.Container),
		slog.String("field", string(finding.Field)), slog.String("layer", string(finding.Layer)), slog.String("cause", finding.Cause),
	} {
		if attribute.Value.String() != "" {
			log = log.With(attribute)
		}
	}
	return log
}
