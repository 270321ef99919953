// Package snapshot reads and writes recordings of a node. docs/reference.md has the layout.
package snapshot

import (
	"path"
	"slices"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cgroup"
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

// listCommand makes podsFile.
const listCommand = "`kubectl get pods -A --field-selector spec.nodeName=NODE -o json`"

// cgroupFiles has patterns for the files of a cgroup that are written to a snapshot and read from one.
var cgroupFiles = sync.OnceValue(func() []string {
	patterns := []string{
		"cgroup.controllers", "cgroup.events", "cpu.stat", "memory.current",
		"memory.events", "memory.events.local", "memory.peak", "memory.stat", cgroup.CPUReadingsFile,
	}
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
	Version  int       `json:"version"`
	TakenAt  time.Time `json:"takenAt"`
	PageSize int64     `json:"pageSize"`
	// Node is the node's name, for a snapshot with no node.json and no pods.
	Node string `json:"node,omitempty"`
	// Pods is how many the node has in pods.json. It vouches that none is left out.
	Pods *int `json:"pods,omitempty"`
	// Unreadable says why a layer could not be recorded.
	Unreadable map[actuals.Layer]string `json:"unreadable,omitempty"`
}
