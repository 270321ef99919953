package track

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/verify"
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

func (l *changeLog) record(result *verify.Report, changes Changes) {
	isWorthLogging := func(finding *verify.Finding) bool {
		// A layer that was merely slow to answer before the first report is no news.
		wasOnlySlow := changes.IsFirst && !slices.Contains(result.Unreadable, finding.Unreadable)
		return finding.IsAlarm() || (finding.Unreadable != "" && !wasOnlySlow)
	}
	for _, finding := range changes.Ended {
		if isWorthLogging(finding) {
			l.about(finding).Info("finding ended")
		}
	}
	for _, finding := range changes.Started {
		if isWorthLogging(finding) {
			l.about(finding).Warn(finding.Message(), "severity", finding.Severity)
		}
	}
	if result.State != l.state {
		l.log.Info("state changed", "state", result.State, "containersChecked", result.Coverage.Checked)
	}
	l.state = result.State
}

func (l *changeLog) about(finding *verify.Finding) *slog.Logger {
	log := l.log.With("reason", finding.Reason)
	for _, attribute := range []slog.Attr{
		slog.String("namespace", finding.Pod.Namespace), slog.String("pod", finding.Pod.Name), slog.String("container", finding.Container),
		slog.String("field", string(finding.Field)), slog.String("layer", string(finding.Unreadable)), slog.String("cause", string(finding.Cause)),
	} {
		if attribute.Value.String() != "" {
			log = log.With(attribute)
		}
	}
	return log
}
