package loop

import (
	"errors"
	"log/slog"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
)

// journal logs what changes from one pass to the next, and nothing else.
type journal struct {
	log      *slog.Logger
	state    actuals.State
	open     map[verify.Key]report.Finding
	inOutage bool
}

func (j *journal) outage(err error) {
	if errors.Is(err, kube.ErrNotSynced) {
		return
	}
	switch {
	case err != nil && !j.inOutage:
		j.log.Warn("cannot read the API", "error", err)
	case err == nil && j.inOutage:
		j.log.Info("the API can be read again")
	}
	j.inOutage = err != nil
}

func (j *journal) record(result *report.Report) {
	open := map[verify.Key]report.Finding{}
	for _, finding := range result.Findings {
		if !finding.Severity.Exceeds(actuals.Info) && finding.Layer == "" {
			continue
		}
		key := verify.KeyOf(finding)
		open[key] = finding
		if _, known := j.open[key]; !known {
			j.about(finding).Warn(finding.Message, "severity", finding.Severity)
		}
	}
	for key, finding := range j.open {
		if _, still := open[key]; !still {
			j.about(finding).Info("finding ended")
		}
	}
	if result.State != j.state {
		j.log.Info("state changed", "state", result.State, "containersChecked", result.Coverage.Checked)
	}
	j.state, j.open = result.State, open
}

func (j *journal) about(finding report.Finding) *slog.Logger {
	log := j.log.With("reason", finding.Reason)
	for _, attribute := range []slog.Attr{
		slog.String("namespace", finding.Namespace), slog.String("pod", finding.Pod), slog.String("container", finding.Container),
		slog.String("field", string(finding.Field)), slog.String("layer", string(finding.Layer)),
	} {
		if attribute.Value.String() != "" {
			log = log.With(attribute)
		}
	}
	return log
}
