package agent

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/kube-actuary/actuary/agent/observe"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

// Recording says where a snapshot of a node is.
type Recording struct {
	// Path is a directory or a .tar.gz. With Archive it only names the snapshot in errors.
	Path string
	// Archive is a .tar.gz stream, or nil.
	Archive io.Reader
	// Node picks among the pods of several nodes. It may be empty.
	Node string
	// KnownWriters is as in Node.
	KnownWriters string
}

// CheckRecording checks a recorded node as it stands.
func CheckRecording(recording Recording) (*report.Report, error) {
	known, err := loadKnownWriters(recording.KnownWriters)
	if err != nil {
		return nil, err
	}
	var recorded *snapshot.Snapshot
	if recording.Archive == nil {
		recorded, err = snapshot.Open(recording.Path, recording.Node)
	} else {
		recorded, err = snapshot.Read(recording.Archive, recording.Node)
	}
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", recording.Path, err)
	}
	past := history.From(recorded.History)
	pods := past.Released()
	result := track.Recorded(recorded.Observation, track.Options{KnownWriters: known, History: past})
	result.History = pods
	if recorded.IsUndated {
		later := *recorded.Observation
		later.At = later.At.Add(time.Hour)
		addWhatDependsOnTheTime(result, track.Recorded(&later, track.Options{KnownWriters: known}))
	}
	return result, nil
}

// Record writes a snapshot of a live node, as a .tar.gz with no environment, command, mount or foreign annotation.
// It returns the report on what it recorded, which says what could not be read.
func Record(ctx context.Context, node Node, out io.Writer) (*report.Report, error) {
	runtime := node.runtime()
	defer runtime.Close()
	cgroups := hierarchy.ForSnapshot(ctx, node.cgroupRoot())
	observer := observe.New(node.Name, node.directAPI(), node.cgroupRoot(), runtime)
	reading := observer.Observe(ctx, observe.Request{MeasureAll: true})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	past := node.readPast()
	if err := snapshot.Write(out, reading, past.pods, cgroups); err != nil {
		return nil, fmt.Errorf("writing the snapshot: %w", err)
	}
	return past.addTo(track.Recorded(reading, track.Options{History: history.From(past.pods)})), nil
}
