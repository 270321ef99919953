package agent

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/kube-actuary/actuary/agent/observe/writes"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/history"
)

// usualStateDir is where the chart has the agent keep its files on the node.
const usualStateDir = "var/lib/actuary"

// pastOfNode is the daemon's history, as a command finds it.
type pastOfNode struct {
	pods []report.PodHistory
	err  error
}

func (n Node) readPast() pastOfNode {
	dir := cmp.Or(n.StateDir, filepath.Join(cmp.Or(n.HostRoot, "/"), usualStateDir))
	kept, err := history.Read(dir, time.Now())
	return pastOfNode{pods: kept.Released(), err: err}
}

// addTo gives a report the history, or says why it cannot.
func (p pastOfNode) addTo(result *report.Report) *report.Report {
	result.History = p.pods
	if p.err != nil {
		result.HistoryError = p.err.Error()
	}
	return result
}

// withHistory opens the daemon's history, and returns the options of a tracker that adds to it.
func (d *daemon) withHistory(node Node, options track.Options) track.Options {
	log := d.options.log()
	d.history = history.Open(node.StateDir, log)
	options.History = d.history.History
	if !d.options.NameWriters {
		return options
	}
	var err error
	if d.writes, err = node.watchWrites(&options); err != nil {
		log.Warn("cannot name the processes that write to cgroups; all else works", "error", err)
	}
	return options
}

// watchWrites has a tracker name the processes that write to the node's cgroups. The caller closes the log, which is
// nil after an error.
func (n Node) watchWrites(options *track.Options) (*writes.Log, error) {
	log, err := writes.Watch(n.cgroupRoot())
	if err == nil {
		options.Writes = log
	}
	return log, err
}
