package verify

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

// Past is what earlier passes know about one pod. With the zero Past it is judged as it stands.
type Past struct {
	// Open has the findings that were reported and have not ended.
	Open []*Candidate
	// Ages has how long ago each of the pod's Stamps was made, by its Unix time. One that it lacks goes by the clock.
	Ages map[int64]time.Duration
	// Requests has, by container ID, the CPU requests that earlier passes saw allocated.
	Requests map[string]PastRequests
	// FirstMemoryLimit is the pod's limit before any resize. It is absent if that was not seen.
	FirstMemoryLimit actuals.Value[actuals.Bytes]
	// Replacement is what the pod would ask for if it were created again.
	Replacement Replacement
	// Orphaned is when the pod's cgroup was first seen with processes and no Pod.
	Orphaned Sighting
	// Neighbours is zero unless the pod depends on them.
	Neighbours Neighbours
	// KillLog is that of the last verdict. Until there is one, Timeline has the pod's history.
	KillLog  KillLog
	Timeline []report.Change
	// WasUnwatched says that no agent ran until now.
	WasUnwatched bool
	// LastWrite returns the last write to a cgroup's memory limit since some time. It is nil where writes are not watched.
	LastWrite func(group string, since time.Time) (Write, bool)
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

// Stamps returns the times in a Pod whose age bears on the verdict.
func Stamps(pod *corev1.Pod) []time.Time {
	stamps := []time.Time{kubelet.LastChange(pod)}
	if resize := kubelet.ResizeOf(pod); !resize.IsSettled() {
		stamps = append(stamps, kubelet.LastResize(pod), cmp.Or(resize.InProgress, &kubelet.Step{}).Since)
	}
	if kubelet.IsFinished(pod) {
		stamps = append(stamps, finishedAt(pod))
	}
	if pod.DeletionTimestamp != nil {
		stamps = append(stamps, deletedAt(pod))
	}
	return stamps
}

// age returns how long ago one of the pod's Stamps was made.
func (p *Check) age(stamp time.Time) time.Duration {
	if age, isKnown := p.past.Ages[stamp.Unix()]; isKnown {
		return age
	}
	return p.now.Sub(stamp)
}
