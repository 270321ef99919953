package verify

import (
	"cmp"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Past is what earlier passes know about one pod, or about the node. With the zero Past it is judged as it stands.
type Past struct {
	// Open has the findings that were reported and have not ended, and Suspects those that awaited confirmation.
	Open, Suspects []*Finding
	// IsConfirmed says whether a finding that would raise an alarm has outlasted the races between layers.
	// One that has not is a suspect. Nil confirms all.
	IsConfirmed func(*Finding) bool
	// Age returns how long ago something happened, given its time stamp. Nil goes by the time of the observation.
	Age func(stamp time.Time) time.Duration
	// Requests has, by container ID, the CPU requests that earlier passes saw allocated.
	Requests map[string]PastRequests
	// FirstMemoryLimit is the pod's limit before any resize. It is absent if that was not seen.
	FirstMemoryLimit actuals.Value[actuals.Bytes]
	// Replacement is what the pod would ask for if it were created again.
	Replacement Replacement
	// Orphaned is when the pod's cgroup was first seen with processes and no Pod.
	Orphaned Sighting
	// Timeline has what has happened to the pod, oldest first.
	Timeline []report.Change
}

// PastRequests is the last CPU request that a container was seen with, and the one before that.
type PastRequests struct {
	Last, Before actuals.Value[actuals.Millicores]
}

// Previous returns the request that came before the present one.
func (p PastRequests) Previous(present actuals.Value[actuals.Millicores]) actuals.Value[actuals.Millicores] {
	if p.Last == present {
		return p.Before
	}
	return p.Last
}

// Replacement is what a pod's controller would create in its place. The zero Replacement is a pod that has none.
type Replacement struct {
	Requests actuals.Amounts
	// IsUnknown says that the pod would be created again, at a size that is not known.
	IsUnknown bool
}

// Sighting is when a cgroup was first seen without a Pod, and its memory usage then.
type Sighting struct {
	// Since is zero if it was so at the first look, as nobody knows for how long.
	Since  time.Time
	Memory actuals.Bytes
}

// firstSeen returns when a finding was first seen, or now.
func (p Past) firstSeen(finding *Finding, now time.Time) time.Time {
	if earlier := cmp.Or(Find(p.Open, finding.Key()), Find(p.Suspects, finding.Key())); earlier != nil {
		return earlier.Since
	}
	return now
}
