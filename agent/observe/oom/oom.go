// Package oom reads the counters by which a pod's cgroup shows whose limit caused an OOM kill.
//
// A container's cgroup goes with its processes, but the counters of its pod's keep what happened below. See
// https://github.com/torvalds/linux/blob/v6.12/Documentation/admin-guide/cgroup-v2.rst, under memory.events.
package oom

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Counters is what has happened in a pod's cgroup since it was made.
type Counters struct {
	// Kills counts the processes in and below it that were OOM-killed, whatever the limit.
	Kills int64
	// AtPod counts the times that its own limit left no memory, and Below the same for the cgroups in it.
	AtPod, Below int64
	// Peak is the most memory that it has used. It is 0 before Linux 5.19.
	Peak actuals.Bytes
}

// Read returns the counters of the cgroup at a path within a hierarchy.
func Read(cgroups fs.FS, group string) (Counters, error) {
	all, allErr := fs.ReadFile(cgroups, path.Join(".", group, "memory.events"))
	own, ownErr := fs.ReadFile(cgroups, path.Join(".", group, "memory.events.local"))
	peakText, _ := fs.ReadFile(cgroups, path.Join(".", group, "memory.peak"))
	peak, _ := strconv.ParseInt(strings.TrimSpace(string(peakText)), 10, 64)
	atPod := counter(own, "oom")
	return Counters{Kills: counter(all, "oom_kill"), AtPod: atPod, Below: counter(all, "oom") - atPod, Peak: actuals.Bytes(peak)}, errors.Join(allErr, ownErr)
}

func counter(file []byte, name string) int64 {
	for line := range strings.Lines(string(file)) {
		if text, isNamed := strings.CutPrefix(line, name+" "); isNamed {
			count, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			return count
		}
	}
	return 0
}

// ImposedSince returns whose limit caused the kills since an earlier reading. It is empty if there were none, or if
// more than one limit was reached.
func (c Counters) ImposedSince(before Counters) report.Level {
	podWasFull := c.AtPod > before.AtPod
	containerWasFull := c.Below > before.Below
	switch {
	case c.Kills <= before.Kills || (podWasFull && containerWasFull):
		return ""
	case podWasFull:
		return report.AtPod
	case containerWasFull:
		return report.AtContainer
	default:
		return report.AtNode
	}
}
