package verify_test

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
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

	// The rest is what a tracker would add. past is given for every pod.
	past            verify.Past
	usage           map[string]cgroup.Usage
	knownWriters    verify.KnownWriters
	runtimeStandsIn bool
	recordsAreStale bool
}

func (r *reading) layers() []*observation.Pod {
	records := map[string]*observation.Records{}
	for _, sandbox := range r.sandboxes {
		records[sandbox.Pod.UID] = &observation.Records{Sandboxes: []cri.Sandbox{sandbox}, IsStale: r.recordsAreStale}
	}
	for _, container := range r.containers {
		records[container.Pod.UID].Containers = append(records[container.Pod.UID].Containers, container)
	}
	var cgroups map[string]*cgroup.Pod
	if r.Cgroups != nil {
		cgroups = r.Cgroups.Pods
	}
	pods := observation.GroupByPod(r.objects, cgroups, records)
	if r.runtimeStandsIn {
		for i := range pods {
			pods[i] = verify.WithStandIn(pods[i])
		}
	}
	return pods
}

// judge takes the four steps of the package's documentation.
func (r *reading) judge() *verify.Report {
	r.Pods = r.layers()
	stated := verify.FactsOf(&r.Reading)
	stated.RuntimeStandsIn = r.runtimeStandsIn
	stated.KnownWriters = r.knownWriters
	clues := verify.Clues{}
	for _, layers := range r.Pods {
		clues.Add(verify.CluesIn(layers, &stated, r.past))
	}
	facts := stated.Learn(clues)

	var pods []*verify.Pod
	for _, layers := range r.Pods {
		if pod := verify.JudgePod(layers, facts, r.past, r.At); pod != nil {
			pods = append(pods, pod)
		}
	}
	sums := verify.SumOf(pods)
	for _, pod := range pods {
		pod.Diagnose(facts, r.past, r.usage, sums)
	}
	return verify.NewReport(&r.Reading, facts, verify.JudgeNode(&r.Reading, facts, sums, r.past), pods)
}

func (r *reading) verify() *report.Report { return r.judge().Released() }
