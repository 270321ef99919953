package verify_test

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/history"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// reading is what each layer of a node has, in a form that a test can spoil.
type reading struct {
	observation.Reading
	objects    []*corev1.Pod
	sandboxes  []cri.Sandbox
	containers []cri.Container

	// The rest is what a tracker is given besides. timeline is the history of the pod web.
	timeline        []report.Change
	usage           map[string]cgroup.Usage
	knownWriters    verify.KnownWriters
	recordsAreStale bool
	// isLive has the reading taken for the first of a live node, in which nothing has settled.
	isLive bool
}

func (r *reading) layers() []*observation.PodLayers {
	records := map[string]*observation.Records{}
	for _, sandbox := range r.sandboxes {
		records[sandbox.Pod.UID] = &observation.Records{Sandboxes: []cri.Sandbox{sandbox}, IsStale: r.recordsAreStale}
	}
	for _, container := range r.containers {
		records[container.Pod.UID].Containers = append(records[container.Pod.UID].Containers, container)
	}
	var cgroups map[string]*cgroup.PodGroups
	if r.Cgroups != nil {
		cgroups = r.Cgroups.Pods
	}
	for _, group := range cgroups {
		group.Usage = r.usage
	}
	return observation.GroupByPod(r.objects, cgroups, records)
}

func (r *reading) judge() *track.Result {
	r.Pods = r.layers()
	past := history.From([]report.PodHistory{{Namespace: "test", Name: "web", UID: "uid-web", Changes: r.timeline}})
	options := track.Options{Mode: track.Recording, KnownWriters: r.knownWriters, History: past}
	if r.isLive {
		options.Mode = track.Daemon
	}
	return track.NewTracker(options).Update(&r.Reading)
}

func (r *reading) verify() *report.Report { return r.judge().Report() }
