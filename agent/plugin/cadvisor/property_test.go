package cadvisor_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/plugin/cadvisor"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/cgroup"
)

// metricsOf is a model of what cAdvisor serves for some cgroups.
func metricsOf(tree *cgroup.Tree) string {
	var text strings.Builder
	serve := func(group cgroup.Group, holdsProcesses bool) {
		line := func(name string, value int64) { fmt.Fprintf(&text, "%s{id=%q} %g\n", name, group.Path, float64(value)) }
		weight, _ := group.CPUWeight.Get()
		line("container_spec_cpu_period", int64(group.CPUMax.Period))
		line("container_spec_cpu_shares", min(int64(weight), 1)*(2+(int64(weight)-1)*262142/9999))
		if quota, isSet := group.CPUMax.Quota.Get(); isSet {
			line("container_spec_cpu_quota", int64(quota))
		}
		if limit, _ := group.MemoryMax.Get(); !group.MemoryMax.IsAbsent() {
			line("container_spec_memory_limit_bytes", int64(limit))
		}
		line("container_memory_usage_bytes", 4096)
		if holdsProcesses && group.Occupancy == cgroup.Populated {
			line("container_processes", 1)
		}
	}
	serve(tree.Node[0], false)
	for _, class := range tree.QoS {
		serve(*class, false)
	}
	for _, stray := range tree.Strays {
		serve(stray, true)
	}
	for _, pod := range tree.Pods {
		for _, group := range pod.Groups() {
			serve(group, group.Path != pod.Path || len(pod.Containers) == 0)
		}
	}
	return text.String()
}

// plant writes a random limit, quota or weight to the cgroup of a random pod or container.
func plant(random *rand.Rand, tree *cgroup.Tree) {
	uids := slices.Sorted(maps.Keys(tree.Pods))
	pod := tree.Pods[uids[random.IntN(len(uids))]]
	groups := []*cgroup.Group{&pod.Group}
	for _, id := range slices.Sorted(maps.Keys(pod.Containers)) {
		groups = append(groups, &pod.Containers[id].Group)
	}
	group := groups[random.IntN(len(groups))]
	switch random.IntN(5) {
	case 0:
		group.MemoryMax = cgroup.Number(cgroup.Bytes(1+random.IntN(1<<17)) << 12)
	case 1:
		group.MemoryMax = cgroup.Max[cgroup.Bytes]()
	case 2:
		group.CPUMax.Quota = cgroup.Number(cgroup.Microseconds(1000 + random.IntN(200_000)))
	case 3:
		group.CPUMax.Quota = cgroup.Max[cgroup.Microseconds]()
	default:
		group.CPUWeight = cgroup.Number(cgroup.Weight(1 + random.IntN(10_000)>>random.IntN(10)))
	}
}

func mismatchesOf(result *report.Report) map[report.Key]report.Finding {
	mismatches := map[report.Key]report.Finding{}
	for _, finding := range result.Findings {
		if finding.IsAlarm() && (finding.Class() == actuals.Mismatch || finding.Class() == actuals.Leftover) {
			mismatches[finding.Key()] = finding
		}
	}
	return mismatches
}

// Each recording is judged as it is, and again with more and more faults planted in it.
func TestKubeletsViewHasNoMismatchThatTheFullViewLacks(t *testing.T) {
	files, _ := filepath.Glob("../../testdata/*/*.tar.gz")
	if len(files) < 30 {
		t.Fatalf("found only %d recordings", len(files))
	}
	found := 0
	for i, file := range files {
		recorded, err := snapshot.Open(file, "")
		if err != nil {
			t.Fatal(err)
		}
		random := rand.New(rand.NewPCG(1, uint64(i)))
		for round := range 12 {
			found += compareViews(t, fmt.Sprintf("%s, round %d", filepath.Base(file), round), recorded.Observation)
			plant(random, recorded.Observation.Cgroups)
		}
	}
	if found < len(files) {
		t.Errorf("kubelet's view had only %d mismatches in all", found)
	}
}

func compareViews(t *testing.T, name string, reading *observation.Reading) (found int) {
	t.Helper()
	result, took := clusterOf(reading, metricsOf(reading.Cgroups)).mustCheck(t, cadvisor.Request{})
	later := *reading
	later.At = later.At.Add(took)
	full := mismatchesOf(track.Recorded(&later, track.Options{}))
	for key, finding := range mismatchesOf(result) {
		if _, isInFull := full[key]; !isInFull {
			t.Errorf("%s: only kubelet's view has %s for %s %s: %s", name, finding.Reason, finding.Pod, finding.Container, finding.Message)
		}
		found++
	}
	return found
}
