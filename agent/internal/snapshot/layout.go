// Package snapshot reads and writes recordings of a node. docs/snapshots.md has the layout.
package snapshot

import (
	"fmt"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// version is that of the layout.
const version = 1

const (
	headerFile     = "snapshot.json"
	podsFile       = "pods.json"
	nodeFile       = "node.json"
	cgroupDir      = "cgroup"
	containersFile = "cri/containers.json"
	sandboxesFile  = "cri/sandboxes.json"
	versionFile    = "cri/version.json"
)

// cgroupFiles has the files of a cgroup that are written to a snapshot and read from one.
func cgroupFiles() []string {
	return []string{
		"cgroup.controllers", "cgroup.events",
		"cpu.weight", "cpu.max", "cpu.max.burst", "cpu.stat", "cpuset.cpus",
		"memory.max", "memory.high", "memory.low", "memory.min", "memory.swap.max",
		"memory.current", "memory.events", "memory.stat",
	}
}

// header is snapshot.json.
type header struct {
	Version  int    `json:"version"`
	TakenAt  moment `json:"takenAt"`
	PageSize int64  `json:"pageSize"`
	// Node is the node's name, for a snapshot with no node.json and no pods.
	Node string `json:"node,omitempty"`
	// Unreadable says why a layer could not be recorded.
	Unreadable map[actuals.Layer]string `json:"unreadable,omitempty"`
}

// moment is a time that was written by hand, in any of the forms with a zone that `date` prints.
type moment struct{ time.Time }

func (m *moment) UnmarshalJSON(data []byte) (err error) {
	text := strings.Replace(strings.Trim(string(data), `"`), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if m.Time, err = time.Parse(layout, text); err == nil {
			return nil
		}
	}
	return fmt.Errorf("takenAt %.40s is not a time with a zone: use what `date -u +%%FT%%TZ` prints", data)
}
