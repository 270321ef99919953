package evidence

import (
	"context"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/plugin/cadvisor"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// MostMeasuredNodes is how many nodes a command asks twice, to tell how their containers fare for CPU.
const MostMeasuredNodes = 100

// CPUMeter gives reports the earlier CPU readings that they lack. The zero CPUMeter has seen none. It is safe for
// concurrent use.
type CPUMeter struct {
	readings cpu.Readings
	mu       sync.Mutex
	// nextAt is when every node that has given readings will have new ones.
	nextAt time.Time
}

// Complete gives a report the readings of its node's last one, and keeps its own for the next. It may be nil.
func (m *CPUMeter) Complete(node *report.Report) {
	if node == nil || !m.readings.Complete(node) {
		return
	}
	interval := cgroup.CPUInterval
	if node.Source == report.FromKubelet {
		interval = cadvisor.SampleInterval
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if next := time.Now().Add(interval); next.After(m.nextAt) {
		m.nextAt = next
	}
}

// IsUnused reports whether no report has had any readings yet.
func (m *CPUMeter) IsUnused() bool { return m.nextAt.IsZero() }

// Wait waits until the nodes have new readings, and tells waiting how long that takes. It reports false if there is
// nothing to wait for, or if ctx ends first.
func (m *CPUMeter) Wait(ctx context.Context, waiting func(time.Duration)) bool {
	if m.IsUnused() {
		return false
	}
	waiting(time.Until(m.nextAt))
	return sleep(ctx, time.Until(m.nextAt)) == nil
}

// MeasureWholeNodes is AskWholeNodes twice over, so that each report has two readings of the CPU.
func (g *Gatherer) MeasureWholeNodes(ctx context.Context, pods []*verdict.Evidence) error {
	var meter CPUMeter
	first := map[string]verdict.Reading{}
	err := g.AskWholeNodes(ctx, pods)
	var answered []*verdict.Evidence
	for _, known := range pods {
		if known.Reading.Report != nil {
			first[known.Pod.Spec.NodeName] = known.Reading
			answered = append(answered, known)
		}
	}
	for _, reading := range first {
		meter.Complete(reading.Report)
	}
	if len(first) > MostMeasuredNodes || !meter.Wait(ctx, g.ShowMeasuring) {
		return err
	}
	// A node that does not answer again keeps its first reading.
	_ = g.AskWholeNodes(ctx, answered)
	completed := map[string]bool{}
	for _, known := range answered {
		switch node := known.Pod.Spec.NodeName; {
		case known.Reading.Report == nil:
			known.Reading = first[node]
		case !completed[node]:
			completed[node] = true
			meter.Complete(known.Reading.Report)
		}
	}
	return err
}

// ShowMeasuring tells the user of the wait between two readings.
func (g *Gatherer) ShowMeasuring(length time.Duration) { g.show(cluster.Progress{Measuring: length}) }
