// Package snapshot reads and writes recordings of a node. docs/snapshots.md has the layout.
package snapshot

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
)

// version is that of the layout.
const version = 1

const (
	headerFile     = "snapshot.json"
	podsFile       = "pods.json"
	nodeFile       = "node.json"
	historyFile    = "history.json"
	cgroupDir      = "cgroup"
	containersFile = "cri/containers.json"
	sandboxesFile  = "cri/sandboxes.json"
	versionFile    = "cri/version.json"
)

// cgroupFiles has patterns for the files of a cgroup that are written to a snapshot and read from one.
var cgroupFiles = sync.OnceValue(func() []string {
	patterns := []string{"cgroup.controllers", "cgroup.events", "cpu.stat", "memory.current", "memory.events", "memory.stat"}
	for _, setting := range observation.Settings() {
		patterns = append(patterns, setting.Files...)
	}
	return patterns
})

func isCgroupFile(name string) bool {
	return slices.ContainsFunc(cgroupFiles(), func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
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
