// Package track is all that needs time: when to look at the node, which findings have settled, and what has changed.
//
// A Tracker keeps each pod's last verdict, and has a pod judged again only when one of its inputs has changed.
// A Checker feeds it from a live node, and a Loop decides when.
package track

import (
	"cmp"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observe"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/agent/track/replacement"
	"github.com/kube-actuary/actuary/agent/track/settle"
	"github.com/kube-actuary/actuary/agent/track/state"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// Mode is what a Tracker is used for.
type Mode int

// The modes.
const (
	// Daemon follows a node for good.
	Daemon Mode = iota
	// Watch follows a node for a person. Without the API, it compares the kernel with the runtime's records.
	Watch
	// Once is Watch for one report, which has the usage of every pod.
	Once
	// Recording is Once for a node that cannot be read again, so no finding is held back to settle.
	Recording
)

// UsageReader reads the counters of a cgroup.
type UsageReader interface {
	Usage(path string) (cgroup.Usage, error)
}

// Options is what a Tracker knows besides its observations.
type Options struct {
	Mode    Mode
	Cgroups UsageReader
	// KnownWriters, State and History may each be nil.
	KnownWriters verify.KnownWriters
	State        *state.File
	History      *history.History
	// CgroupFiles shows whose limit caused an OOM kill, and Writes who changed a cgroup. Each may be nil.
	CgroupFiles fs.FS
	Writes      WriteLog
}

// Tracker turns a series of observations into reports. It is not safe for concurrent use.
type Tracker struct {
	options Options
	// startedAt is the time of the first observation.
	startedAt time.Time
	clock     clock

	// pods is by the UID in the report.
	pods  map[types.UID]*trackedPod
	node  trackedNode
	clues verify.Clues
	// facts is nil before the first observation.
	facts *verify.Facts
	// pass counts the observations.
	pass int

	changes Changes
	// sizesChanged says that the state file has to be written.
	sizesChanged bool
	// hasResumed says that the history has been compared with the node.
	hasResumed bool
}

// NewTracker returns a Tracker that has seen nothing.
func NewTracker(options Options) *Tracker {
	options.State = cmp.Or(options.State, state.InMemory(state.State{}))
	options.History = cmp.Or(options.History, &history.History{})
	return &Tracker{options: options, pods: map[types.UID]*trackedPod{}, clues: verify.Clues{}, changes: Changes{IsFirst: true}}
}

// Recorded judges a recorded node as it stands.
func Recorded(reading *observation.Reading, options Options) *report.Report {
	options.Mode = Recording
	return NewTracker(options).Update(reading).Released()
}

// Update judges what has changed, and returns the report on the whole node.
func (t *Tracker) Update(reading *observation.Reading) *verify.Report {
	t.pass++
	t.startedAt = cmp.Or(t.startedAt, reading.At)
	t.clock.beginPass(reading.At, reading.At.Sub(t.startedAt))
	stated := verify.FactsOf(reading)
	stated.KnownWriters = t.options.KnownWriters
	stated.RuntimeStandsIn = !stated.Sees.API && t.options.Mode != Daemon
	p := pass{Tracker: t, now: reading.At, wasInSight: t.isInSight()}

	present, gone := p.takeLayers(reading, &stated)
	facts := stated.Learn(t.clues)
	factsChanged := !facts.Equal(t.facts)
	t.facts = facts
	p.resume()

	var judged []*trackedPod
	for _, pod := range present {
		if factsChanged || pod.isDue(p.now) {
			p.judge(pod)
			judged = append(judged, pod)
		}
	}
	// A cause can depend on the other pods, so all are judged before any is diagnosed.
	results := resultsOf(present)
	sums := verify.SumOf(results)
	for _, pod := range judged {
		p.conclude(pod, sums)
	}
	for _, pod := range gone {
		p.remove(pod)
	}
	node := p.judgeNode(reading, sums)

	if facts.Sees.API {
		t.clock.sawPods()
		t.saveSizes(reading)
	}
	return verify.NewReport(reading, facts, node, results)
}

// pass is the state of one Update.
type pass struct {
	*Tracker
	now time.Time
	// wasInSight says that the pass before could compare the API with the kernel.
	wasInSight bool
}

func (t *Tracker) isInSight() bool { return t.facts != nil && t.facts.Sees.API && t.facts.Sees.Kernel }

// takeLayers gives each pod its layers. It returns the observation's pods in their order, and those that it lacks.
func (p pass) takeLayers(reading *observation.Reading, stated *verify.Facts) (present, gone []*trackedPod) {
	present = make([]*trackedPod, 0, len(reading.Pods))
	for _, layers := range reading.Pods {
		if stated.RuntimeStandsIn {
			layers = cmp.Or(verify.WithStandIn(layers), layers)
		}
		uid := layers.Ref().UID
		if p.pods[uid] == nil {
			p.pods[uid] = &trackedPod{uid: uid}
		}
		pod := p.pods[uid]
		pod.lastPass = p.pass
		if pod.layers != layers {
			p.setLayers(pod, layers, stated)
		}
		present = append(present, pod)
	}
	if len(p.pods) == len(present) {
		return present, nil
	}
	for _, pod := range p.pods {
		if pod.lastPass != p.pass {
			p.clues.Remove(pod.clues)
			pod.clues = nil
			gone = append(gone, pod)
		}
	}
	return present, gone
}

func resultsOf(pods []*trackedPod) []*verify.Pod {
	results := make([]*verify.Pod, 0, len(pods))
	for _, pod := range pods {
		if pod.result != nil {
			results = append(results, pod.result)
		}
	}
	return results
}

func (t *Tracker) sizes() replacement.Sizes { return t.options.State.Created }

// saveSizes writes the sizes at creation. A full observation also shows which pods went while no agent ran.
func (t *Tracker) saveSizes(reading *observation.Reading) {
	if reading.IsFull {
		isPresent := func(uid types.UID) bool { return t.pods[uid] != nil }
		t.sizesChanged = t.sizes().KeepOnly(isPresent) || t.sizesChanged
	}
	t.options.State.Save(t.sizesChanged)
	t.sizesChanged = false
}

// TakeChanges returns what has changed since the last call.
func (t *Tracker) TakeChanges() Changes {
	changes := t.changes
	t.changes = Changes{}
	return changes
}

// RereadSoon has a pod read afresh at every layer, and judged again, in the next pass.
func (t *Tracker) RereadSoon(uid types.UID) {
	if pod := t.pods[uid]; pod != nil {
		pod.wantsReread = true
	}
}

// DueRereads returns what a reading that starts now must read afresh.
func (t *Tracker) DueRereads(now time.Time) observe.Reread {
	isDue := func(at time.Time) bool { return !at.IsZero() && !at.After(now) }
	reread := observe.Reread{Node: isDue(t.node.settler.NextReread())}
	for _, pod := range t.pods {
		if pod.wantsReread || isDue(pod.settler.NextReread()) {
			reread.Pods = append(reread.Pods, pod.layers)
		}
	}
	return reread
}

// WasReread notes that the next observation has read something afresh, in a reading that began at startedAt.
func (t *Tracker) WasReread(reread observe.Reread, startedAt time.Time) {
	if reread.Node {
		t.node.settler.WasReread(startedAt)
	}
	for _, layers := range reread.Pods {
		pod := t.pods[layers.Ref().UID]
		pod.settler.WasReread(startedAt)
		pod.wantsReread = false
		pod.judgeAt = startedAt
	}
}

// NextPass returns when a pass is needed even if nothing changes, or zero.
func (t *Tracker) NextPass() time.Time {
	now := t.clock.wall
	next := settle.Earlier(t.node.settler.NextReread(), t.node.nextVerdict)
	for _, pod := range t.pods {
		// Without the API nothing can be read afresh, and asking again at once would spin.
		if pod.wantsReread && t.facts.Sees.API {
			return now
		}
		if pod.lastPass == t.pass {
			next = settle.Earlier(next, settle.Earlier(pod.settler.NextReread(), pod.judgeAt))
		}
	}
	return next
}

// IsDecided reports whether all that was suspect when the node came into sight is confirmed or gone.
// Until then a report of OK would be no more than a guess.
func (t *Tracker) IsDecided() bool {
	for _, pod := range t.pods {
		if !pod.settler.IsDecided() {
			return false
		}
	}
	return t.node.settler.IsDecided()
}
