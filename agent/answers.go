package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/diagnose"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

var errStarting = errors.New("the agent has not finished its first check of the node")

// lastTurn is what the loop's last turn read, and what it made of that.
type lastTurn struct {
	// reading is nil before the first turn has ended.
	reading *observation.Reading
	// result is nil if the turn gave no report that is fit to act on.
	result *track.Result
}

// Report implements serve.Agent.
func (d *daemon) Report(ctx context.Context, keep func(*report.Pod) bool) (result *report.Report, err error) {
	err = d.loop.Between(ctx, func() error {
		if d.last.result == nil {
			return d.last.whyNoReport()
		}
		whole := d.last.result.Report()
		whole.History = d.history.Released()
		result = whole.Filter(keep)
		addUsage(result, d.last.result, hierarchy.Open(d.options.Node.cgroupRoot()))
		return nil
	})
	return result, err
}

func (t lastTurn) whyNoReport() error {
	if t.reading == nil {
		return errStarting
	}
	if err := cmp.Or(t.reading.Errors[actuals.LayerAPI], t.reading.Errors[actuals.LayerNode]); err != nil {
		return fmt.Errorf("the agent has no current report: %w", err)
	}
	return errStarting
}

// Snapshot implements serve.Agent.
func (d *daemon) Snapshot(ctx context.Context, out io.Writer) error {
	// This takes seconds, so it must not hold up the loop.
	files := hierarchy.ForSnapshot(ctx, d.options.Node.cgroupRoot())
	return d.loop.Between(ctx, func() error {
		if d.last.reading == nil {
			return errStarting
		}
		// Any change since the reading would have started another turn, and the cgroups' files are read now.
		reading := *d.last.reading
		reading.At = time.Now()
		return snapshot.Write(out, &reading, d.history.Released(), files)
	})
}

// addUsage measures each pod in a report, as the loop measures only those with an alarm.
func addUsage(to *report.Report, from *track.Result, cgroups *hierarchy.Hierarchy) {
	for i := range to.Pods {
		if read := from.Pod(to.Pods[i].UID).Observed.Cgroup; read != nil {
			measured := *read
			cgroups.Measure(&measured)
			diagnose.AddEvidence(&to.Pods[i], &observation.PodLayers{Cgroup: &measured})
		}
	}
}
