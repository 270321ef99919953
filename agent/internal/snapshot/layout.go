// Package snapshot reads and writes recordings of a node. docs/snapshots.md has the layout.
package snapshot

import (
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
	Version  int       `json:"version"`
	TakenAt  time.Time `json:"takenAt"`
	PageSize int64     `json:"pageSize"`
	// Node is the node's name, for a snapshot with no node.json and no pods.
	Node string `json:"node,omitempty"`
	// Unreadable says why a layer could not be recorded.
	Unreadable map[actuals.Layer]string `json:"unreadable,omitempty"`
}
