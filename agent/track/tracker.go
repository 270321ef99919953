// Package track is all that needs time: when to look at the node, which findings have settled, and what has changed.
//
// A Tracker keeps each pod's last verdict, and has a pod judged again only when one of its inputs has changed.
// A Checker feeds it from a live node, and a Loop decides when.
package track

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/agent/track/replacement"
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
	// Once is Watch for one report, for which every pod is measured.
	Once
	// Recording is Once for a node that cannot be read again, so no finding is held back to settle.
	Recording
)

// Options is what a Tracker knows besides its observations.
type Options struct {
	Mode Mode
	// KnownWriters, State and History may each be nil.
	KnownWriters verify.KnownWriters
	State        *state.File
	History      *history.History
	// Writes shows who changed a cgroup. It may be nil.
	Writes WriteLog
}

// Tracker turns a series of observations into reports. It is not safe for concurrent use.
type Tracker struct {
	options Options
	// startedAt is the time of the first observation.
	startedAt time.Time
	clock     clock

	// pods is by the UID in the report.
	pods map[types.UID]*trackedPod
	// present has the pods of the last observation in its order, and layers what each of them had.
	present []*trackedPod
	layers  []*observation.PodLayers
	// active has the pods that are not at rest. Nearly all are, and a pass should cost nothing for those.
	active map[*trackedPod]bool
	node   trackedNode
	clues  verify.Clues
	// facts is nil before the first observation.
	facts *verify.Facts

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
	return &Tracker{options: options, pods: map[types.UID]*trackedPod{}, active: map[*trackedPod]bool{}, clues: verify.Clues{}, changes: Changes{IsFirst: true}}
}

// Recorded judges a recorded node as it stands.
func Recorded(reading *observation.Reading, options Options) *report.Report {
	options.Mode = Recording
	return NewTracker(options).Update(reading).Report()
}

// Update judges what has changed, and returns the verdict on the whole node.
func (t *Tracker) Update(reading *observation.Reading) *Result {
	t.startedAt = cmp.Or(t.startedAt, reading.At)
	t.clock.beginPass(reading.At, reading.At.Sub(t.startedAt))
	stated := verify.FactsOf(reading)
	stated.KnownWriters = t.options.KnownWriters
	stated.RuntimeStandsIn = !stated.Sees.API && t.options.Mode != Daemon
	p := pass{Tracker: t, now: reading.At, stated: &stated, wasInSight: t.isInSight()}

	present, gone := p.takeLayers(reading)
	p.resume()
	p.noteLimitWrites(reading.LimitWrites)
	p.noteNeighbours(reading.Pods)
	p.judgePods(present)
	for _, pod := range gone {
		p.remove(pod)
	}
	maps.DeleteFunc(t.active, func(pod *trackedPod, _ bool) bool { return t.pods[pod.uid] != pod || pod.isAtRest() })

	result := &Result{
		NodeName: reading.NodeName, At: reading.At, Node: reading.Node, NodeInfo: t.facts.NodeInfo(), Runtime: reading.Runtime,
		Sees: t.facts.Sees, Pods: make([]*JudgedPod, 0, len(present)),
	}
	var demand verify.Demand
	var ofPods summary
	for _, pod := range present {
		if pod.result != nil {
			result.Pods = append(result.Pods, pod.result)
			result.Add(&pod.sums)
			demand = demand.Add(pod.demand)
			ofPods.add(pod.summary)
		}
	}
	result.NodeFindings = p.judgeNode(reading, demand)
	result.conclude(ofPods)
	result.NodeCgroups = t.node.shares.Cgroups

	if stated.Sees.API {
		t.clock.sawPods()
		t.saveSizes(reading)
	}
	return result
}

func (p pass) noteLimitWrites(writes []cgroup.LimitWrite) {
	for _, write := range writes {
		// A static pod is not known by the UID in its cgroup's name.
		owners := p.present
		if pod := p.pods[types.UID(write.PodUID)]; pod != nil {
			owners = []*trackedPod{pod}
		}
		for _, pod := range owners {
			pod.kills = pod.kills.WithWrite(write)
		}
	}
}

// noteNeighbours has a pod judged again if it depends on the others, and what they mean for it has changed.
func (p pass) noteNeighbours(pods []*observation.PodLayers) {
	var neighbourhood *verify.Neighbourhood
	for pod := range p.active {
		if !pod.dependsOnNeighbours || pod.isGone {
			continue
		}
		if neighbourhood == nil {
			neighbourhood = verify.NeighbourhoodOf(pods)
		}
		if neighbours := neighbourhood.Of(pod.layers); neighbours != pod.neighbours {
			pod.neighbours = neighbours
			pod.judgeAt = p.now
		}
	}
}

// judgePods judges the pods that are due. If these show something new about the node, it judges all.
func (p pass) judgePods(present []*trackedPod) {
	var due []*trackedPod
	for pod := range p.active {
		if !pod.isGone && pod.isDue(p.now) {
			due = append(due, pod)
		}
	}
	slices.SortFunc(due, func(a, b *trackedPod) int { return observation.ComparePods(a.layers, b.layers) })
	checks := make(map[*trackedPod]*verify.Check, len(due))
	for _, pod := range due {
		checks[pod] = p.newCheck(pod)
		p.clues.Remove(pod.clues)
		pod.clues = checks[pod].Clues()
		p.clues.Add(pod.clues)
	}
	facts := p.stated.Learn(p.clues)
	if !facts.Equal(p.facts) {
		due = present
	}
	p.facts = facts
	for _, pod := range due {
		check := checks[pod]
		if check == nil {
			check = p.newCheck(pod)
		}
		delete(checks, pod)
		p.judge(pod, check)
		p.active[pod] = true
	}
}

// pass is the state of one Update.
type pass struct {
	*Tracker
	now time.Time
	// stated has the facts that the reading states, without those that the pods show.
	stated *verify.Facts
	// wasInSight says that the pass before could compare the API with the kernel.
	wasInSight bool
}

func (t *Tracker) isInSight() bool { return t.facts != nil && t.facts.Sees.API && t.facts.Sees.Kernel }

// takeLayers gives each pod its layers. It returns the observation's pods in their order, and those that it lacks.
func (p pass) takeLayers(reading *observation.Reading) (present, gone []*trackedPod) {
	count := len(reading.Pods)
	p.present = slices.Grow(p.present, max(count-len(p.present), 0))[:count]
	p.layers = slices.Grow(p.layers, max(count-len(p.layers), 0))[:count]
	for i, layers := range reading.Pods {
		if p.stated.RuntimeStandsIn {
			layers = cmp.Or(verify.WithStandIn(layers), layers)
		}
		if p.layers[i] != layers {
			p.layers[i] = layers
			p.present[i] = p.track(layers)
		}
	}
	clear(p.present[count:cap(p.present)])
	clear(p.layers[count:cap(p.layers)])
	if len(p.pods) == count {
		return p.present, nil
	}
	for _, pod := range p.pods {
		pod.isGone = true
	}
	for _, pod := range p.present {
		pod.isGone = false
	}
	for _, pod := range p.pods {
		if pod.isGone {
			p.clues.Remove(pod.clues)
			pod.clues = nil
			gone = append(gone, pod)
		}
	}
	return p.present, gone
}

// track returns the pod that some layers are of, and gives them to it.
func (p pass) track(layers *observation.PodLayers) *trackedPod {
	uid := layers.Ref().UID
	if p.pods[uid] == nil {
		p.pods[uid] = &trackedPod{uid: uid}
	}
	pod := p.pods[uid]
	pod.isGone = false
	if pod.layers != layers {
		p.setLayers(pod, layers)
		p.active[pod] = true
	}
	return pod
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
