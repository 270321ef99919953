//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// TestWithoutAgent checks a node on which nothing is installed. The judge that runs on the node itself is the oracle.
func TestWithoutAgent(t *testing.T) {
	s := beginWithoutAgent(t)
	admin := s.userWith(cluster.Kubeconfig())

	stop := admin.keepChecking()
	s.runShapes()
	stop()
	var healthy *report.Report
	s.await("kubelet to show every container", func(context.Context) error {
		if healthy = admin.checkThroughKubelet(); healthy.State == actuals.OK && healthy.Coverage.Checked < healthy.Coverage.Running {
			return errors.New(asJSON(healthy.Coverage))
		}
		return nil
	})
	if healthy.State != actuals.OK {
		t.Fatalf("%s: %s", healthy.State, asJSON(healthy.Findings))
	}
	s.assertMatchesKernel(healthy)
	admin.expect(0, `OK kubelet \d+/\d+ `, "actuary", "nodes", "--exit-code")

	admin.churnShapes()
	admin.findPlantedValues()
	admin.expect(1, "big-init Drift PodCgroupMismatch .* read through kubelet", "actuary", "pods", "-A", "--exit-code")
	admin.expect(1, "Drift kubelet .* critical ", "actuary", "nodes", "--exit-code")
	admin.expect(1, `memory.limit 64Mi 64Mi 64Mi - \[40Mi\] 40Mi`, "actuary", "explain", "mesh")
	admin.expect(0, `default/mesh app 10m/300m .* 16Mi/40Mi \[`, "actuary", "top", "mesh")
	admin.expect(2, "Cannot tell", "actuary", "wait", "sidecar", "--timeout=0")

	timeout := "--timeout=" + patience.String()
	admin.expect(0, "Repaired", "actuary", "reassert", "mesh", "--yes", timeout)
	s.assertMemoryLimit("mesh", 64)
	admin.expect(0, "the kernel enforces the new size", "actuary", "resize", "sidecar", "-c", "app", "--limits", "memory=56Mi", timeout)
	s.assertMemoryLimit("sidecar", 56)
	mend := s.breakUpdates("sidecar", ignoreUpdates)
	admin.expect(1, "KernelMismatch", "actuary", "resize", "sidecar", "-c", "app", "--limits", "memory=80Mi", timeout)
	mend()
}

func beginWithoutAgent(t *testing.T) *scenario {
	if *installs {
		s := begin(t)
		s.removePlainManifests()
		// While the agent's last annotation is valid, the node counts as watched.
		s.userWith(cluster.Kubeconfig()).expect(0, "pruned 1 node", "actuary", "prune", "--wait", patience.String())
		return s
	}
	s := &scenario{T: t, ctx: t.Context()}
	s.deleteAll()
	s.putOnNode("actuary")
	return s
}

// churnShapes changes three pods of runShapes at random, as TestChurn does.
func (u user) churnShapes() {
	const steps = 25
	var allowed []actuals.Reason
	if isOldKubelet() {
		// It really does leave the pod's cgroup behind when a container is resized while it is down.
		allowed = append(allowed, actuals.PodCgroupMismatch)
	}
	defer u.keepChecking(allowed...)()
	c := &churn{scenario: u.scenario, random: rand.New(rand.NewPCG(*churnSeed, 0)), names: []string{"floors", "grown", "restart-to-resize"}, done: map[string]int{}}
	for i := range steps {
		if c.step(); i%10 == 0 {
			c.removeExited()
		}
		time.Sleep(time.Duration(c.random.IntN(3000)) * time.Millisecond)
	}
	for _, name := range c.names {
		u.delete(name)
	}
	for _, name := range c.names {
		u.kubectl("wait", "--for=delete", "pod/"+name, "--timeout="+patience.String())
	}
	u.Logf("seed %d: %v", *churnSeed, c.done)
}

// findPlantedValues writes wrong values to the pods of runShapes.
func (u user) findPlantedValues() {
	u.Helper()
	plants := []struct{ pod, file, inPod, inContainer string }{
		{"mesh", "memory.max", "", "40M"},
		{"big-init", "memory.max", "48M", ""},
		{"overhead", "cpu.max", "max", "max"},
		{"one-unlimited", "cpu.max", "", "15000"},
		{"shrunk", "cpu.weight", "2", "300"},
		{"guaranteed", "cpu.weight", "", "1"},
		{"one-unlimited", "memory.max", "", "max"},
		{"best-effort", "memory.max", "", "200M"},
	}
	for _, plant := range plants {
		pod, container := u.cgroups(plant.pod)
		for dir, value := range map[string]string{pod: plant.inPod, container: plant.inContainer} {
			if value != "" {
				u.write(dir, plant.file, value)
			}
		}
	}
	u.sh("crictl update --cpu-share 200 --cpu-quota 25000 " + u.containerID("pod-level"))

	start := time.Now()
	found := wrongValuesIn(u.checkThroughKubelet())
	took := time.Since(start)
	want := wrongValuesIn(u.verify())
	u.Logf("kubelet showed %d of %d wrong values in %.1f s", len(found), len(want), took.Seconds())
	if !slices.Equal(found, want) || len(want) != len(plants)+4 || took > 45*time.Second {
		u.Errorf("after %s kubelet shows\n%s\nand the node\n%s", took, strings.Join(found, "\n"), strings.Join(want, "\n"))
	}
}

// wrongValuesIn leaves out the request that a weight stands for, which only the runtime's record makes exact.
func wrongValuesIn(result *report.Report) (values []string) {
	for _, f := range result.Findings {
		if f.Field == report.CPURequest {
			f.Actual = ""
		}
		if f.IsAlarm() && f.IsWrongValue() {
			values = append(values, fmt.Sprintln(f.Pod, f.Container, f.Reason.Fault(), f.Severity, f.Field, f.Expected, f.Actual))
		}
	}
	return slices.Sorted(slices.Values(values))
}

func (u user) checkThroughKubelet() *report.Report {
	u.Helper()
	result := u.decode(u.kubectl("actuary", "verify", "--node", cluster.node.Name, "-o", "json").json())
	if result.Source != report.FromKubelet {
		u.Fatalf("the source is %q", result.Source)
	}
	return result
}

// json returns what a command has printed from the first brace that starts a line.
func (o outcome) json() string { return o.text[max(strings.Index(o.text, "\n{"), 0):] }

// keepChecking checks the node through its kubelet until stop is called, and fails the test for each alarm that is not
// about a resize. An overloaded kubelet can take a minute to report an exit. Until it has, nothing tells that from a
// container that has left its cgroup, so Unverifiable is right for a run that turns out to have ended.
func (u user) keepChecking(allowed ...actuals.Reason) (stop func()) {
	ctx, cancel := context.WithCancel(u.ctx)
	var checking sync.WaitGroup
	checking.Go(func() {
		checks, unanswered := 0, 0
		missing := map[string]bool{}
		for ; ctx.Err() == nil; time.Sleep(5 * time.Second) {
			// An emulated kubelet that is starting pods can take long to answer.
			out := u.kubectl("actuary", "verify", "--node", cluster.node.Name, "--source=kubelet", "--request-timeout=1m", "-o", "json")
			var result report.Report
			if json.NewDecoder(strings.NewReader(out.json())).Decode(&result) != nil {
				unanswered++
				u.Log(out.text)
				continue
			}
			checks++
			u.assertOnlyMissingRuns(&result, allowed, missing)
		}
		u.Logf("%d checks through kubelet, %d with no answer, and %d runs whose exit was reported late", checks, unanswered, len(missing))
		running, err := cluster.Run(u.ctx, nil, "crictl ps --quiet --no-trunc")
		if err != nil || slices.ContainsFunc(strings.Fields(running), func(id string) bool { return missing[id] }) {
			u.Errorf("of the containers %v, whose cgroups were not found, some still run (%v):\n%s", missing, err, running)
		}
		if checks == 0 {
			u.Error("no check was answered")
		}
	})
	stop = func() { cancel(); checking.Wait() }
	u.Cleanup(stop)
	return stop
}

// assertOnlyMissingRuns adds to missing the ID of each container whose cgroup was not found.
func (u user) assertOnlyMissingRuns(result *report.Report, allowed []actuals.Reason, missing map[string]bool) {
	for _, f := range result.Findings {
		switch {
		case !f.IsAlarm() || f.Class() == actuals.Resize || slices.Contains(allowed, f.Reason):
		case f.Reason == actuals.Unverifiable && f.Container != "":
			missing[result.Filter(func(pod *report.Pod) bool { return pod.UID == f.UID }).Pods[0].Container(f.Container).ID] = true
		default:
			u.Errorf("false alarm: %s", asJSON(f))
		}
	}
}

func TestCgroupV1ThroughKubelet(t *testing.T) {
	if !isCgroupV1() {
		t.Skip("it needs the cgroup-v1 profile")
	}
	s := &scenario{T: t, ctx: t.Context()}
	s.userWith(cluster.Kubeconfig()).expect(2, "Unknown CgroupV1", "actuary", "pods", "-A", "--source=kubelet", "--exit-code")
}
