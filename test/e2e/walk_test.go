//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

var (
	walkSteps = flag.Int("walk-steps", 300, "the number of changes that TestWalk makes")
	walkSeed  = flag.Uint64("walk-seed", 1, "the seed of TestWalk")
)

// upstreamBugs has the causes of docs/reasons.md by which a node really goes wrong in the walk.
var upstreamBugs = []string{"CrashLoopResize", "RestartInMidResize", "UsageNotMeasured"}

// TestWalk crosses resizes with every stage of a pod's life, while the agent has a slow API and a slow runtime.
func TestWalk(t *testing.T) {
	const podCount = 6
	s := begin(t)
	s.slowDownTheAgent()
	s.sh("rm -rf " + lingeredDir + " && mkdir " + lingeredDir)
	w := &walk{scenario: s, random: rand.New(rand.NewPCG(*walkSeed, 0)), done: map[string]int{}}
	for range podCount {
		w.names = append(w.names, w.add())
	}
	for i := range *walkSteps {
		w.step()
		time.Sleep(time.Duration(w.random.IntN(3000)) * time.Millisecond)
		if i%50 == 49 {
			w.assertSilent()
		}
	}
	// What the last steps have left must get the time to settle.
	time.Sleep(30 * time.Second)
	t.Logf("seed %d: %v; upstream's bugs: %v", *walkSeed, w.done, w.assertSilent())
}

// slowDownTheAgent gives it 2 s for each request to the API, and 1 s for each call to the runtime. kubelet keeps the
// connections that it has.
func (s *scenario) slowDownTheAgent() {
	s.Helper()
	s.putOnNode("relay")
	service, err := cluster.client.CoreV1().Services(metav1.NamespaceDefault).Get(s.ctx, "kubernetes", metav1.GetOptions{})
	s.must(err)
	const socket = "/run/containerd/containerd.sock"
	rule := "PREROUTING -d " + service.Spec.ClusterIP + " -p tcp --dport 443 -j REDIRECT --to-port 16443"
	s.sh(`api=$(sed -n 's|.*server: "\?https://\([^" ]*\).*|\1|p' /etc/kubernetes/kubelet.conf) &&
		systemd-run --unit=slow-api --collect relay -from :16443 -to "$api" -delay 1s && iptables -t nat -I ` + rule + ` &&
		mv ` + socket + ` /run/fast.sock && systemd-run --unit=slow-cri --collect relay -network unix -from ` + socket + ` -to /run/fast.sock -delay 500ms`)
	s.Cleanup(func() {
		s.sh("iptables -t nat -D " + rule + "; systemctl stop slow-api slow-cri; mv /run/fast.sock " + socket)
		s.restartAgent()
	})
	s.restartAgent()
}

type walk struct {
	*scenario
	random *rand.Rand
	names  []string
	made   int
	done   map[string]int
}

// assertSilent reads the agent's log, which has every alarm, however brief. It returns how often each bug was hit.
func (w *walk) assertSilent() map[string]int {
	w.Helper()
	bugs := map[string]int{}
	for line := range strings.Lines(w.kubectl("logs", "--namespace", agentNamespace, "--selector", agentSelector, "--container", "agent", "--tail=-1")) {
		var entry struct {
			Severity actuals.Severity
			State    actuals.State
			Reason   actuals.Reason
			Cause    string
			Pod      string
		}
		// A line of another form has no finding.
		_ = json.Unmarshal([]byte(line), &entry)
		switch {
		case slices.Contains(upstreamBugs, entry.Cause) && entry.Severity != "":
			bugs[entry.Cause]++
		case entry.Reason == actuals.Lingering && w.hasLingered(entry.Pod):
			w.Logf("kubelet was a minute late to stop %s", entry.Pod)
		case entry.Severity.Exceeds(actuals.Info), entry.State == actuals.Unknown:
			w.Fatalf("false alarm: %s", line)
		}
	}
	return bugs
}

// lingeredDir has a file on the node for each pod that still had processes nearly a minute after its deletion.
const lingeredDir = "/run/lingered"

// noteIfItLingers asks the kernel later about a pod that is about to be deleted. kubelet ends the sync that is under way before it
// stops a pod, which can take a minute on a node that the walk has overloaded. Lingering is then true.
func (w *walk) noteIfItLingers(pod *corev1.Pod) {
	w.Helper()
	// The systemd driver writes a UID with underscores.
	cgroup := "pod" + strings.ReplaceAll(string(pod.UID), "-", ".")
	w.sh(fmt.Sprintf("(sleep 55; grep -qs %s /proc/[0-9]*/cgroup && touch %s/%s) </dev/null >/dev/null 2>&1 &", cgroup, lingeredDir, pod.Name))
}

func (w *walk) hasLingered(name string) bool {
	w.Helper()
	return slices.Contains(strings.Fields(w.sh("ls "+lingeredDir)), name)
}

// lives has the ways in which a pod's containers come and go. Each is given how long its first stage lasts.
var lives = []struct {
	name string
	edit func(spec *corev1.PodSpec, lasts string)
}{
	{"plain", func(*corev1.PodSpec, string) {}},
	{"init", func(spec *corev1.PodSpec, lasts string) {
		spec.InitContainers = []corev1.Container{fixture.Container("other", walkSize, lasts)}
	}},
	{"sidecar", func(spec *corev1.PodSpec, lasts string) {
		spec.InitContainers = []corev1.Container{fixture.Container("other", walkSize), fixture.Container("init", walkSize, lasts)}
		spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}},
	{"finished", func(spec *corev1.PodSpec, lasts string) {
		spec.RestartPolicy = corev1.RestartPolicyNever
		spec.Containers = append(spec.Containers, fixture.Container("other", walkSize, lasts))
	}},
	{"own-policy", func(spec *corev1.PodSpec, lasts string) {
		spec.Containers = append(spec.Containers, fixture.Container("other", walkSize, lasts))
		if !isOldKubelet() {
			spec.Containers[1].RestartPolicy = new(corev1.ContainerRestartPolicyOnFailure)
		}
	}},
	{"restarting", func(spec *corev1.PodSpec, lasts string) { spec.Containers[0].Args = []string{lasts, "-exit-code=1"} }},
	{"job", func(spec *corev1.PodSpec, lasts string) {
		spec.RestartPolicy = corev1.RestartPolicyNever
		spec.Containers[0].Args = []string{lasts}
	}},
	{"gated", func(spec *corev1.PodSpec, _ string) {
		spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "actuary.test/gate"}}
	}},
	{"restart-to-resize", func(spec *corev1.PodSpec, _ string) { fixture.RestartToResize(spec) }},
}

const walkSize fixture.Size = "10m/500m 16Mi/128Mi"

func (w *walk) add() string {
	life := lives[w.made%len(lives)]
	w.made++
	pod := fixture.Pod(fmt.Sprint(life.name, "-", w.made), walkSize)
	life.edit(&pod.Spec, fmt.Sprintf("-exit-after=%ds", 5+w.random.IntN(40)))
	w.create(pod)
	return pod.Name
}

func (w *walk) step() {
	slot := w.random.IntN(len(w.names))
	kind := w.random.IntN(20)
	target := w.random.IntN(2)
	sizes := [2]fixture.Size{w.size(), w.size()}
	pod := w.pod(w.names[slot])
	isFinished := pod.Status.Phase == corev1.PodSucceeded
	switch {
	case kind < 2 || (isFinished && kind < 10):
		w.noteIfItLingers(pod)
		w.delete(pod.Name)
		w.names[slot] = w.add()
		w.done["deletions"]++
	case len(pod.Spec.SchedulingGates) > 0 && kind < 12:
		w.patch(pod, "lifted gates", `{"spec":{"schedulingGates":null}}`)
	case kind == 2 && len(pod.Spec.EphemeralContainers) == 0:
		debugger := fixture.Container("debugger", "", "-exit-after=20s")
		w.patch(pod, "ephemeral containers", `{"spec":{"ephemeralContainers":[`+asJSON(debugger)+`]}}`, "ephemeralcontainers")
	case kind < 5:
		for turn := range 4 {
			w.resizeOne(pod, target, sizes[turn%2])
			time.Sleep(time.Second)
		}
	default:
		w.resizeOne(pod, target, sizes[0])
	}
}

func (w *walk) size() fixture.Size {
	return fixture.Size(fmt.Sprintf("%dm/%dm %dMi/%dk", 1+w.random.IntN(50), 300+w.random.IntN(700), 8+w.random.IntN(24), 50_000+w.random.IntN(200_000)))
}

// resizeOne resizes the app, or with a target of 1 the pod's other container if it has one.
func (w *walk) resizeOne(pod *corev1.Pod, target int, size fixture.Size) {
	list := "containers"
	name := "app"
	if target == 1 && len(pod.Spec.Containers)+len(pod.Spec.InitContainers) > 1 {
		name = "other"
	}
	if name == "other" && len(pod.Spec.InitContainers) > 0 {
		list = "initContainers"
	}
	patch := fmt.Sprintf(`{"spec":{%q:[{"name":%q,"resources":%s}]}}`, list, name, asJSON(size.Requirements()))
	w.patch(pod, "resizes while "+string(pod.Status.Phase), patch, "resize")
}

// patch lets the API server refuse: an older one resizes no init container.
func (w *walk) patch(pod *corev1.Pod, what, patch string, subresource ...string) {
	w.Helper()
	_, err := pods().Patch(w.ctx, pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	if apierrors.IsInvalid(err) {
		w.done["refusals"]++
		return
	}
	w.must(err)
	w.done[what]++
}
