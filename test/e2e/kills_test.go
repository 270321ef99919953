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

// plannedKill is a pod, a script that has its container named app killed, and the verdict that is right for that.
type plannedKill struct {
	pod *corev1.Pod
	// script runs in the directory of the container's cgroup.
	script    string
	reason    actuals.Reason
	cause     string
	imposedBy report.Level
	// onlyAProcess says that the container runs on.
	onlyAProcess bool
}

// planKills returns one kill of each kind.
func planKills(random *rand.Rand, round int) []plannedKill {
	const signal = "kill -%s $(head -1 cgroup.procs)"
	overrun := fmt.Sprintf(signal, "USR1")
	size := func() fixture.Size { return fixture.Size(fmt.Sprintf("10m/1 16Mi/%dMi", 32+random.IntN(24))) }
	// Half of the pods are as a Job's, whose cgroup goes with its container. The others have a second container.
	pod := func(kind string, size fixture.Size, edits ...func(*corev1.PodSpec)) *corev1.Pod {
		made := fixture.Pod(fmt.Sprint(kind, "-", round), size, edits...)
		switch {
		case random.IntN(2) == 0:
			made.Spec.Containers = append(made.Spec.Containers, fixture.Container("other", "10m/1 8Mi/32Mi"))
		case kind != "lowered":
			made.Spec.RestartPolicy = corev1.RestartPolicyNever
		}
		return made
	}
	withPodLimit := func(spec *corev1.PodSpec) { spec.Resources = new(fixture.Size("50m/1 32Mi/48Mi").Requirements()) }
	kills := []plannedKill{
		{pod("container", size()), overrun, actuals.OutOfMemory, "ContainerLimit", report.AtContainer, false},
		{pod("pod", "/ /", withPodLimit), overrun, actuals.OutOfMemory, "PodLimit", report.AtPod, false},
		{pod("tmpfs", size(), withMemoryVolume, fixture.Args("-fill-file=/files/big")), overrun, actuals.OutOfMemory, "SharedMemory", report.AtContainer, false},
		// The first write is what kubelet's singleProcessOOMKill does.
		{pod("child", size()), "echo 0 >memory.oom.group; " + fmt.Sprintf(signal, "USR2"), actuals.OutOfMemory, "ContainerLimit", report.AtContainer, true},
		{
			pod("lowered", usual, fixture.Args("-hold-mib=24")), "until [ $(cat memory.current) -gt 25000000 ]; do sleep 1; done; echo 16M >memory.max",
			actuals.KilledBelowLimit, "ContainerLimitLowered", report.AtContainer, false,
		},
	}
	random.Shuffle(len(kills), func(i, j int) { kills[i], kills[j] = kills[j], kills[i] })
	return kills
}

// TestKills has the kernel kill in five ways. Each kill must be counted once, and its cause must reach a user who has
// only the role view.
func TestKills(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	viewer := s.viewer()
	random := rand.New(rand.NewPCG(*killSeed, 0))
	want := s.countedKills()
	var delays []time.Duration
	byCadvisor := 0
	for round := range *killRounds {
		kills := planKills(random, round)
		for _, kill := range kills {
			s.create(kill.pod)
		}
		for _, kill := range kills {
			s.awaitSettled(kill.pod.Name)
		}
		for _, kill := range kills {
			s.awaitChecked(kill.pod.Name)
			_, container := s.cgroups(kill.pod.Name)
			s.sh(fmt.Sprintf("cd %s && { [ ! -d container ] || cd container; } && { %s; }", container, kill.script))
			began := time.Now()
			found := viewer.awaitKill(kill.pod.Name)
			delays = append(delays, time.Since(began).Round(100*time.Millisecond))
			if found.Reason != kill.reason || found.Cause != kill.cause || found.Container != "app" {
				t.Errorf("%s: got %s", kill.pod.Name, asJSON(found))
			}
			want[kill.imposedBy]++
		}
		for _, kill := range kills {
			s.assertOneKill(kill)
			if out := viewer.kubectl("actuary", "explain", kill.pod.Name).text; !strings.Contains(out, string(kill.reason)) {
				t.Errorf("the viewer is not told of the kill:\n%s", out)
			}
		}
		byCadvisor += s.killsByCadvisor()
		s.deleteAll()
	}
	if got := s.countedKills(); !maps.Equal(got, want) {
		t.Errorf("actuary_oom_kills_total is %v, want %v", got, want)
	}
	slices.Sort(delays)
	t.Logf("seed %d: %d kills, of which cAdvisor counted %d; the viewer could read them after %v", *killSeed, len(delays), byCadvisor, delays)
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
func (s *scenario) awaitChecked(name string) {
	s.Helper()
	s.await("the agent to check "+name, func(context.Context) error {
		result, err := s.agentsReport(name)
		if err == nil && !result.Pods[0].Enforced {
			return errors.New(asJSON(result.Pods[0]))
		}
		return err
	})
}

// awaitKill returns the finding in the first Event about a kill in a pod.
func (u user) awaitKill(name string) (found report.Finding) {
	u.Helper()
	selector := "--field-selector=type=Warning,involvedObject.uid=" + string(u.pod(name).UID)
	u.await("an Event about the kill in "+name, func(context.Context) error {
		_, printed, _ := strings.Cut(u.kubectl("get", "events", selector, "-o", "json").text, "\n")
		var events corev1.EventList
		if err := json.Unmarshal([]byte(printed), &events); err != nil {
			return err
		}
		for i := range events.Items {
			if finding, isAttached := report.FindingOf(&events.Items[i]); isAttached {
				found = finding
				u.Log(events.Items[i].Message)
				return nil
			}
		}
		return errors.New("there is none")
	})
	return found
}

func (s *scenario) assertOneKill(planned plannedKill) {
	s.Helper()
	result, err := s.agentsReport(planned.pod.Name)
	s.must(err)
	var kills []report.Change
	for _, past := range result.History {
		for _, change := range past.Changes {
			if past.UID == result.Pods[0].UID && change.Kind == report.OOMKilled {
				kills = append(kills, change)
			}
		}
	}
	isRight := len(kills) == 1 && kills[0].ImposedBy == planned.imposedBy && (kills[0].Processes > 0) == planned.onlyAProcess
	if !isRight || result.Pods[0].Container("app").OOMKills != 1 {
		s.Errorf("%s has the kills %s", planned.pod.Name, asJSON(kills))
	}
	if planned.reason == actuals.OutOfMemory && result.State != actuals.OK {
		s.Errorf("%s is %s: %s", planned.pod.Name, result.State, asJSON(result.Findings))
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

// killsByCadvisor sums kubelet's counter over the cgroups of the test's pods.
func (s *scenario) killsByCadvisor() (sum int) {
	s.Helper()
	metrics := s.kubectl("get", "--raw", "/api/v1/nodes/"+cluster.node.Name+"/proxy/metrics/cadvisor")
	for _, match := range regexp.MustCompile(`container_oom_events_total\{[^}]*namespace="default"[^}]*\} (\d+)`).FindAllStringSubmatch(metrics, -1) {
		count, _ := strconv.Atoi(match[1])
		sum += count
	}
	return sum
}
