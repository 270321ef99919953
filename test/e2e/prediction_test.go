//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

var (
	resizes    = flag.Int("resizes", 50, "how many random resizes TestPredictions makes")
	resizeSeed = flag.Uint64("resize-seed", 1, "their seed")
)

// prediction is what `actuary resize -o json` says of one pod.
type prediction struct {
	Outcome string
	Kernel  []struct {
		Container, Name string
		Will            []string
	}
	text string
}

// forecaster compares predictions with what then happens. It makes each resize itself, and reads the outcome from
// kubelet's conditions and the cgroup files, with none of the product's code.
type forecaster struct {
	*scenario
	outcomes map[string]int
	// files counts the kernel values that were compared, and loose those for which more than one value was predicted.
	cannotTell, files, loose int
}

// TestPredictions makes seeded random resizes that are aimed at each outcome in turn.
func TestPredictions(t *testing.T) {
	f := &forecaster{scenario: begin(t), outcomes: map[string]int{}}
	critical := func(spec *corev1.PodSpec) { spec.PriorityClassName = "system-cluster-critical" }
	f.start(
		fixture.Pod("plain", usual), fixture.Pod("guaranteed", "200m/200m 64Mi/64Mi"), fixture.Pod("restarts", usual, fixture.RestartToResize),
		fixture.Pod("hungry", "50m/500m 32Mi/256Mi", fixture.Args("-hold-mib=64")), fixture.Pod("critical", usual, critical),
	)
	profile := os.Getenv("TESTNODE_PROFILE")
	random := rand.New(rand.NewPCG(*resizeSeed, uint64(len(profile))))
	for i := range *resizes {
		name, size := f.aim(i, random)
		f.compare(name, size)
	}
	// This comes last, as it may take any of the other pods.
	f.compare("critical", fixture.Size(fmt.Sprintf("%dm/4 /", f.freeCPU()+50+40)))
	f.must(f.tryResize("critical", appPatch(usual)))

	t.Logf("outcomes: %v; %d could not be told; %d kernel values, of which %d had two candidates", f.outcomes, f.cannotTell, f.files, f.loose)
	wanted := []string{"Applied", "Restarted", "Refused", "Deferred", "BlockedByUsage", "Evicts"}
	if slices.Contains([]string{"old", "static-cpu", "crun-qos-swap"}, profile) {
		wanted = append(wanted, "Infeasible")
	}
	for _, outcome := range wanted {
		if f.outcomes[outcome] == 0 {
			t.Errorf("no resize was %s", outcome)
		}
	}
	if 20*f.cannotTell > *resizes || f.files == 0 {
		t.Error("too little was predicted")
	}
}

// aim returns a resize. Whether it gets the outcome that it is aimed at depends on the kind of node.
func (f *forecaster) aim(turn int, random *rand.Rand) (pod string, size fixture.Size) {
	between := func(least, most int) int { return least + random.IntN(most-least+1) }
	memory := func(least, most int) string {
		return fmt.Sprint(between(least, most), []string{"Mi", "M"}[random.IntN(2)])
	}
	cpu := fmt.Sprintf("%dm/%dm", between(20, 100), between(300, 1500))
	allocatable := int(cluster.node.Status.Allocatable.Cpu().MilliValue())
	same := func(amount string) string { return amount + "/" + amount }
	aims := []struct{ pod, size string }{
		{"plain", cpu + " /"},
		{"plain", "/ /" + memory(100, 400)},
		{"guaranteed", same(fmt.Sprint(between(200, 300), "m")) + " /"},
		{"restarts", "/ " + memory(16, 64) + "/" + memory(100, 400)},
		{"plain", cpu + " " + memory(16, 64) + "/" + memory(100, 400)},
		{"hungry", "/ /" + memory(36, 60)},
		{"plain", fmt.Sprintf("%dm/4 /", allocatable-between(0, 100))},
		{"guaranteed", "/ " + same(memory(40, 200))},
		{"hungry", cpu + " /" + memory(90, 300)},
		{"guaranteed", "/ /" + memory(300, 400)},
		{"restarts", cpu + " /"},
		{"plain", same(fmt.Sprint(allocatable+between(1, 500), "m")) + " /"},
	}
	chosen := aims[turn%len(aims)]
	return chosen.pod, fixture.Size(chosen.size)
}

func (f *forecaster) freeCPU() int64 {
	all, err := cluster.client.CoreV1().Pods(metav1.NamespaceAll).List(f.ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
	f.must(err)
	free := cluster.node.Status.Allocatable.Cpu().MilliValue()
	for _, pod := range all.Items {
		for _, container := range pod.Spec.Containers {
			free -= container.Resources.Requests.Cpu().MilliValue()
		}
	}
	return free
}

func (f *forecaster) predict(name string, size fixture.Size) prediction {
	f.Helper()
	args := []string{"resize", name, "--dry-run", "-o", "json", "--kubeconfig", cluster.Kubeconfig()}
	wanted := size.Requirements()
	for flag, list := range map[string]corev1.ResourceList{"--requests": wanted.Requests, "--limits": wanted.Limits} {
		for resource, amount := range list {
			args = append(args, fmt.Sprintf("%s=%s=%s", flag, resource, amount.String()))
		}
	}
	// The exit status is 1 where a failure is predicted.
	out, runErr := process.Output(exec.CommandContext(f.ctx, filepath.Join(*built, "actuary"), args...))
	var plan struct{ Pods []prediction }
	if err := json.Unmarshal([]byte(out), &plan); err != nil || len(plan.Pods) != 1 {
		f.Fatalf("no prediction: %v", errors.Join(err, runErr))
	}
	plan.Pods[0].text = out
	return plan.Pods[0]
}

func (f *forecaster) compare(name string, size fixture.Size) {
	f.Helper()
	before := f.pod(name)
	predicted := f.predict(name, size)
	outcome := f.happens(before, size)
	f.outcomes[outcome]++
	f.Logf("%s to %q: predicted %s, and was %s", name, size, predicted.Outcome, outcome)
	if predicted.Outcome == "CannotTell" {
		f.cannotTell++
		f.Log(predicted.text)
	} else if predicted.Outcome != outcome {
		f.Errorf("%s to %q was %s, against the prediction: %s", name, size, outcome, predicted.text)
	}
	switch outcome {
	case "Applied", "Restarted", "Evicts":
		f.compareKernel(name, predicted)
	case "Infeasible", "Deferred", "BlockedByUsage":
		f.must(f.tryResize(name, fmt.Sprintf(`{"spec":{"containers":[{"name":"app","resources":%s}]}}`, asJSON(before.Spec.Containers[0].Resources))))
		f.awaitSettled(name)
	}
}

// happens makes a resize, and returns its outcome.
func (f *forecaster) happens(before *corev1.Pod, size fixture.Size) (outcome string) {
	f.Helper()
	if f.tryResize(before.Name, appPatch(size)) != nil {
		return "Refused"
	}
	f.awaitPod(before.Name, "to be answered", func(pod *corev1.Pod) error {
		if pod.Generation == before.Generation {
			outcome = "Unchanged"
			return nil
		}
		for _, condition := range pod.Status.Conditions {
			isCurrent := condition.ObservedGeneration == pod.Generation
			// From 1.38 on, kubelet defers the critical pod's resize until the scheduler has made room.
			if isCurrent && condition.Type == corev1.PodResizePending && before.Name != "critical" {
				outcome = condition.Reason
				return nil
			}
			if isCurrent && condition.Type == corev1.PodResizeInProgress && strings.Contains(condition.Message, "below current usage") {
				outcome = "BlockedByUsage"
				return nil
			}
		}
		status := pod.Status.ContainerStatuses[0]
		if err := settled(pod); err != nil {
			return err
		}
		if status.Resources == nil || !equality.Semantic.DeepEqual(status.Resources.Limits, pod.Spec.Containers[0].Resources.Limits) {
			return errors.New("its status has the limits of " + asJSON(status.Resources))
		}
		outcome = "Applied"
		if status.ContainerID != before.Status.ContainerStatuses[0].ContainerID {
			outcome = "Restarted"
		}
		return nil
	})
	if before.Name == "critical" && outcome == "Applied" {
		f.await("a pod to be evicted", func(context.Context) error {
			// kubelet's reason is Preempting, and the scheduler's Preempted.
			if !strings.Contains(f.kubectl("get", "events", "--all-namespaces", "--output=jsonpath={.items[*].reason}"), "Preempt") {
				return errors.New("there is no Event of that")
			}
			return nil
		})
		return "Evicts"
	}
	return outcome
}

func (f *forecaster) compareKernel(name string, predicted prediction) {
	f.Helper()
	pod, container := f.cgroups(name)
	var script strings.Builder
	for _, file := range predicted.Kernel {
		switch {
		case file.Container == "":
			fmt.Fprintf(&script, "cat %s/%s\n", pod, file.Name)
		case file.Name == "cpu.weight":
			fmt.Fprintf(&script, "cat %s/%s\n", container, file.Name)
		default:
			// crun has the processes, and the limits that hold them, one level down.
			fmt.Fprintf(&script, "cat %[1]s/container/%[2]s 2>/dev/null || cat %[1]s/%[2]s\n", container, file.Name)
		}
	}
	if len(predicted.Kernel) == 0 {
		f.Errorf("it predicted no kernel value: %s", predicted.text)
		return
	}
	values := strings.Split(f.sh(script.String()), "\n")
	for i, file := range predicted.Kernel {
		f.files++
		if len(file.Will) > 1 {
			f.loose++
			f.Logf("%s of %q is %s, of %q", file.Name, file.Container, values[i], file.Will)
		}
		if !slices.Contains(file.Will, values[i]) {
			f.Errorf("%s of %q is %s, against the prediction: %s", file.Name, file.Container, values[i], predicted.text)
		}
	}
}
