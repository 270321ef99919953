package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

var errStarting = errors.New("the agent has not finished its first check of the node")

// lastTurn is what the loop's last turn read, and what it made of that.
type lastTurn struct {
	// reading is nil before the first turn has ended.
	reading *observation.Reading
	// result is nil if the turn gave no report that is fit to act on.
	result *verify.Report
}

// Report implements serve.Agent.
func (d *daemon) Report(ctx context.Context, keep func(*report.Pod) bool) (result *report.Report, err error) {
	err = d.loop.Between(ctx, func() error {
		if d.last.result == nil {
			return d.last.whyNoReport()
		}
		whole := d.last.result.Released()
		whole.History = d.history.Released()
		result = whole.Filter(keep)
		addUsage(result, cgroup.Open(d.options.Node.cgroupRoot()))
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
	return d.loop.Between(ctx, func() error {
		if d.last.reading == nil {
			return errStarting
		}
		// Any change since the reading would have started another turn, and the cgroups' files are read now.
		reading := *d.last.reading
		reading.At = time.Now()
		return snapshot.Write(out, &reading, d.history.Released(), os.DirFS(d.options.Node.cgroupRoot()))
	})
}

// addUsage reads the usage of each pod in a report. It copies what it changes, which the tracker still has.
func addUsage(result *report.Report, cgroups *cgroup.Hierarchy) {
	withUsage := func(group *report.Cgroup) *report.Cgroup {
		if group == nil {
			return nil
		}
		copied := *group
		if used, err := cgroups.Usage(group.Path); err == nil {
			copied.Evidence = &report.Evidence{
				MemoryUsage: actuals.Bytes(used.Memory), FileCache: actuals.Bytes(used.FileCache), SharedMemory: actuals.Bytes(used.SharedMemory),
				OOMKills: used.OOMKills, MemoryHighEvents: used.MemoryHighEvents, Periods: used.Periods, ThrottledPeriods: used.ThrottledPeriods,
			}
		}
		return &copied
	}
	for i := range result.Pods {
		pod := &result.Pods[i]
		pod.Cgroup = withUsage(pod.Cgroup)
		pod.Containers = slices.Clone(pod.Containers)
		for j := range pod.Containers {
			pod.Containers[j].Cgroup = withUsage(pod.Containers[j].Cgroup)
		}
	}
}
