//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

var (
	killRounds = flag.Int("kill-rounds", 1, "how many kills of each of five kinds TestKills makes")
	killSeed   = flag.Uint64("kill-seed", 1, "the seed of TestKills")
)

// killKind is a way to have a pod's container named app killed, and the verdict that is right for that.
type killKind struct {
	name string
	// script runs in the directory of the container's cgroup.
	script    string
	reason    actuals.Reason
	cause     string
	imposedBy report.Level
}

func killKinds() []killKind {
	const overrun = "kill -USR1 $(head -1 cgroup.procs)"
	return []killKind{
		{"container", overrun, actuals.OutOfMemory, "ContainerLimit", report.AtContainer},
		{"pod", overrun, actuals.OutOfMemory, "PodLimit", report.AtPod},
		{"tmpfs", overrun, actuals.OutOfMemory, "SharedMemory", report.AtContainer},
		// The first write is what kubelet's singleProcessOOMKill does.
		{"child", "echo 0 >memory.oom.group; kill -USR2 $(head -1 cgroup.procs)", actuals.OutOfMemory, "ContainerLimit", report.AtContainer},
		{
			"lowered", "until [ $(cat memory.current) -gt 25000000 ]; do sleep 1; done; echo 16M >memory.max",
			actuals.KilledBelowLimit, "ContainerLimitLowered", report.AtContainer,
		},
	}
}

// victim is a pod that is killed in one way, again and again.
type victim struct {
	killKind
	pod     *corev1.Pod
	limitMi int
	kills   int
	// lastKill is the time in the last Event.
	lastKill time.Time
}

// newVictim makes half of the pods as a Job's, whose cgroup goes with its container. The others have a second container.
func newVictim(kind killKind, random *rand.Rand, round int) *victim {
	v := &victim{killKind: kind, limitMi: 32 + random.IntN(16), pod: fixture.Pod(fmt.Sprint(kind.name, "-", round), "/ /")}
	spec := &v.pod.Spec
	switch kind.name {
	case "tmpfs":
		withMemoryVolume(spec)
		fixture.Args("-fill-file=/files/big")(spec)
	case "lowered":
		v.limitMi += 64
		fixture.Args("-hold-mib=24")(spec)
	}
	if kind.name == "pod" {
		spec.Resources = new(v.size().Requirements())
	} else {
		spec.Containers[0].Resources = v.size().Requirements()
	}
	switch {
	case random.IntN(2) == 0:
		spec.Containers = append(spec.Containers, fixture.Container("other", "/ /"))
		if kind.name != "pod" {
			spec.Containers[1].Resources = fixture.Size("10m/1 8Mi/64Mi").Requirements()
		}
	case kind.name != "lowered":
		spec.RestartPolicy = corev1.RestartPolicyNever
	}
	return v
}

func (v *victim) size() fixture.Size { return fixture.Size(fmt.Sprintf("10m/1 16Mi/%dMi", v.limitMi)) }

func (v *victim) runsOn() bool { return v.name == "child" }

// prepare returns the victim for a round. A pod that can go on is only resized, as that is quicker than a new one. The
// other limit gives its next kill an Event of its own.
func (s *scenario) prepare(v *victim, random *rand.Rand, round int) *victim {
	s.Helper()
	if v.pod != nil && (v.pod.Spec.RestartPolicy != corev1.RestartPolicyNever || v.runsOn()) {
		s.awaitPod(v.pod.Name, "to run again", func(pod *corev1.Pod) error {
			if !v.runsOn() && int(pod.Status.ContainerStatuses[0].RestartCount) < v.kills {
				return errors.New("it has not restarted")
			}
			return settled(pod)
		})
		v.limitMi += 1 + random.IntN(3)
		patch := appPatch(v.size())
		if v.pod.Spec.Resources != nil {
			patch = fmt.Sprintf(`{"spec":{"resources":%s}}`, asJSON(v.size().Requirements()))
		}
		s.must(s.tryResize(v.pod.Name, patch))
		return v
	}
	if v.pod != nil {
		s.delete(v.pod.Name)
	}
	v = newVictim(v.killKind, random, round)
	s.create(v.pod)
	return v
}

// TestKills has the kernel kill in five ways. Each kill must be counted once, and its cause must reach a user who has
// only the role view.
func TestKills(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	viewer := s.viewer()
	random := rand.New(rand.NewPCG(*killSeed, 0))
	want := s.countedKills()
	var victims []*victim
	for _, kind := range killKinds() {
		victims = append(victims, &victim{killKind: kind})
	}
	var delays []time.Duration
	byCadvisor := map[string]int{}
	for round := range *killRounds {
		for i := range victims {
			victims[i] = s.prepare(victims[i], random, round)
		}
		for _, v := range victims {
			delays = append(delays, s.kill(v, viewer))
			want[v.imposedBy]++
		}
		s.noteCadvisorsKills(byCadvisor)
		if got := s.countedKills(); !maps.Equal(got, want) {
			t.Errorf("actuary_oom_kills_total is %v, want %v", got, want)
		}
		sum := 0
		for _, count := range byCadvisor {
			sum += count
		}
		t.Logf("seed %d: %d kills, and cAdvisor has counted %d; the viewer waited %v at most", *killSeed, len(delays), sum, slices.Max(delays))
	}
}

// kill checks the verdict on one more kill, and returns how long the viewer had to wait for it.
func (s *scenario) kill(v *victim, viewer user) time.Duration {
	s.Helper()
	name := v.pod.Name
	s.awaitSettled(name)
	container := "/sys/fs/cgroup" + s.awaitChecked(name).Container("app").Cgroup.Path
	s.sh(fmt.Sprintf("cd %s && { [ ! -d container ] || cd container; } && { %s; }", container, v.script))
	began := time.Now()
	found := viewer.awaitKill(name, v.lastKill)
	delay := time.Since(began).Round(100 * time.Millisecond)
	v.kills++
	v.lastKill = found.Since
	if found.Reason != v.reason || found.Cause != v.cause || found.Container != "app" || found.Expected != fmt.Sprint(v.limitMi, "Mi") {
		s.Errorf("%s, with %dMi: got %s", name, v.limitMi, asJSON(found))
	}
	s.await("explain to tell the viewer of the kill", func(context.Context) error {
		if out := viewer.kubectl("actuary", "explain", name).text; !strings.Contains(out, string(v.reason)) {
			return errors.New(out)
		}
		return nil
	})
	s.assertKills(v)
	return delay
}

// agentsReport returns what the running agent has on one pod.
func (s *scenario) agentsReport(name string) (*report.Report, error) {
	text := s.userWith(cluster.Kubeconfig()).kubectl("actuary", "verify", "--pod", "default/"+name, "-o", "json").text
	_, printed, _ := strings.Cut(text, "\n")
	var result report.Report
	if err := json.NewDecoder(strings.NewReader(printed)).Decode(&result); err != nil || len(result.Pods) != 1 {
		return nil, errors.Join(err, errors.New(text))
	}
	return &result, nil
}

// awaitChecked waits until the agent has seen a pod's cgroups hold the right values.
func (s *scenario) awaitChecked(name string) (pod *report.Pod) {
	s.Helper()
	s.await("the agent to check "+name, func(context.Context) error {
		result, err := s.agentsReport(name)
		if err != nil {
			return err
		}
		if pod = &result.Pods[0]; !pod.Enforced || pod.Generation != s.pod(name).Generation {
			return errors.New(asJSON(pod))
		}
		return nil
	})
	return pod
}

// awaitKill returns the finding in an Event about a kill in a pod, after some time.
func (u user) awaitKill(name string, after time.Time) (found report.Finding) {
	u.Helper()
	selector := "--field-selector=type=Warning,involvedObject.uid=" + string(u.pod(name).UID)
	u.await("an Event about the kill in "+name, func(context.Context) error {
		_, printed, _ := strings.Cut(u.kubectl("get", "events", selector, "-o", "json").text, "\n")
		var events corev1.EventList
		if err := json.Unmarshal([]byte(printed), &events); err != nil {
			return err
		}
		for i := range events.Items {
			if finding, isAttached := report.FindingOf(&events.Items[i]); isAttached && finding.Since.After(after) {
				found = finding
				u.Log(events.Items[i].Message)
				return nil
			}
		}
		return errors.New("there is none")
	})
	return found
}

func (s *scenario) assertKills(v *victim) {
	s.Helper()
	result, err := s.agentsReport(v.pod.Name)
	s.must(err)
	var kills []report.Change
	for _, past := range result.History {
		for _, change := range past.Changes {
			if past.UID == result.Pods[0].UID && change.Kind == report.OOMKilled {
				kills = append(kills, change)
			}
		}
	}
	isWrong := func(kill report.Change) bool {
		return kill.ImposedBy != v.imposedBy || (kill.Processes > 0) != v.runsOn()
	}
	if len(kills) != v.kills || slices.ContainsFunc(kills, isWrong) || result.Pods[0].Container("app").OOMKills != int64(v.kills) {
		s.Errorf("%s has the kills %s", v.pod.Name, asJSON(kills))
	}
	if v.reason == actuals.OutOfMemory && result.State != actuals.OK {
		s.Errorf("%s is %s: %s", v.pod.Name, result.State, asJSON(result.Findings))
	}
}

func (s *scenario) countedKills() map[report.Level]int {
	s.Helper()
	counts := map[report.Level]int{}
	for _, match := range regexp.MustCompile(`actuary_oom_kills_total\{imposed_by="(\w+)"\} (\d+)`).FindAllStringSubmatch(s.agentsMetrics(), -1) {
		counts[report.Level(match[1])], _ = strconv.Atoi(match[2])
	}
	return counts
}

// noteCadvisorsKills keeps the highest count that kubelet has given for each cgroup of the test's pods.
func (s *scenario) noteCadvisorsKills(counts map[string]int) {
	s.Helper()
	metrics := s.kubectl("get", "--raw", "/api/v1/nodes/"+cluster.node.Name+"/proxy/metrics/cadvisor")
	for _, match := range regexp.MustCompile(`container_oom_events_total(\{[^}]*namespace="default"[^}]*\}) (\d+)`).FindAllStringSubmatch(metrics, -1) {
		count, _ := strconv.Atoi(match[2])
		counts[match[1]] = max(counts[match[1]], count)
	}
}
