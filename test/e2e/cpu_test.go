//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// stage has busy pods that are frozen until a case needs them.
type stage struct {
	user
	// dirs has each pod's cgroup.
	dirs map[string]string
}

func newStage(t *testing.T, all ...*corev1.Pod) *stage {
	if cluster.node.Status.Capacity.Cpu().Value() != 1 || os.Getenv("TESTNODE_PROFILE") == "cgroupfs-period" {
		t.Skip("it needs a node with one CPU and the systemd driver")
	}
	s := begin(t)
	on := &stage{user: s.userWith(cluster.Kubeconfig()), dirs: map[string]string{}}
	// Under emulation, the agent's own request gives it too little of a busy node to answer in time. kubelet reads a pod's
	// weight back as its request, so a much higher one would leave no room for the other pods.
	agent := strings.ReplaceAll(string(s.agentPods()[0].UID), "-", "_")
	file := strings.TrimSpace(s.sh("ls /sys/fs/cgroup/kubepods.slice/*/*" + agent + ".slice/cpu.weight"))
	weight := strings.TrimSpace(s.sh("cat " + file + "; echo 12 >" + file))
	t.Cleanup(func() { s.sh("echo " + weight + " >" + file) })
	for _, pod := range all {
		s.start(pod)
		on.dirs[pod.Name], _ = s.cgroups(pod.Name)
		on.run()
	}
	t.Cleanup(func() {
		s.must(pods().DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		s.sh("for file in " + strings.Join(slices.Collect(maps.Values(on.dirs)), "/cgroup.freeze ") + "/cgroup.freeze; do echo 0 >$file; done; true")
	})
	return on
}

// run lets only some of the pods run.
func (s *stage) run(names ...string) {
	s.Helper()
	var script []string
	for name, dir := range s.dirs {
		script = append(script, fmt.Sprintf("echo %d >%s/cgroup.freeze", map[bool]int{false: 1}[slices.Contains(names, name)], dir))
	}
	s.sh(strings.Join(script, " && "))
}

// explain returns what the command says of the CPU of the containers of some pods, by POD/CONTAINER.
func (s *stage) explain(args ...string) map[string]cpu.Container {
	s.Helper()
	out := s.kubectl(slices.Concat([]string{"actuary", "explain", "--request-timeout=1m", "-o", "json"}, args)...)
	var result struct {
		Pods []struct {
			Name string
			CPU  []cpu.Container
		}
	}
	if err := json.NewDecoder(strings.NewReader(out.json())).Decode(&result); err != nil {
		s.Fatalf("%v: %s", err, out.text)
	}
	containers := map[string]cpu.Container{}
	for _, pod := range result.Pods {
		for _, container := range pod.CPU {
			containers[pod.Name+"/"+container.Name] = container
		}
	}
	return containers
}

// set makes a random case of a kind, and returns the pod that it is about. The first kind of each round picks a new size.
func (s *stage) set(random *rand.Rand, kind cpu.Verdict) string {
	s.Helper()
	switch kind {
	case cpu.Throttled:
		s.run("busy")
		// Under emulation the node's own programs take much of its CPU, and would really starve a pod with a higher limit.
		s.resize("busy", fixture.Size(fmt.Sprintf("%dm/%dm", 5+random.IntN(20), 100+random.IntN(30))))
		s.awaitSettled("busy")
	case cpu.Starved:
		s.run("busy", "rival")
	case cpu.ThrottledAndStarved:
		s.run("busy", "fitful-rival")
	default:
		// The idle pod was throttled while it started, and its rivals are busy or not.
		s.run([]string{"idle", "rival", "busy"}[:1+random.IntN(3)]...)
		return "idle"
	}
	return "busy"
}

// TestThrottledOrStarved makes 40 seeded cases, and asks the agent about each. It asks kubelet and a snapshot about the last
// of each kind.
func TestThrottledOrStarved(t *testing.T) {
	const cases, leastRight = 40, 38
	s := newStage(t,
		fixture.Pod("idle", "10m/200m 16Mi/64Mi"),
		fixture.Pod("busy", "10m/500m 16Mi/64Mi", fixture.Args("-spin")),
		fixture.Pod("rival", "250m/ 16Mi/64Mi", fixture.Args("-spin")),
		fixture.Pod("fitful-rival", "250m/ 16Mi/64Mi", fixture.Args("-spin", "-rest=750ms")),
	)
	kinds := []cpu.Verdict{cpu.Throttled, cpu.Starved, cpu.ThrottledAndStarved, cpu.Unhindered}
	random := rand.New(rand.NewPCG(1, 0))
	right := 0
	for i := range cases {
		want := kinds[i%len(kinds)]
		pod := s.set(random, want)
		setAt := time.Now()
		isRight := func(source string, args ...string) bool {
			got := s.explain(append(args, pod)...)[pod+"/app"]
			t.Logf("%s from %s: %s", want, source, asJSON(got))
			// An emulated kubelet and runtime can take more of the node than the rival does.
			namesRival := want != cpu.Starved || (got.LosesTo != nil && (got.LosesTo.Pod == "rival" || *got.LosesTo == cpu.Rival{}))
			return got.Use != nil && got.Use.Verdict == want && namesRival
		}
		if isRight("the agent") {
			right++
		}
		if i < cases-len(kinds) {
			continue
		}
		file := path.Join(t.TempDir(), "node.tar.gz")
		s.expect(0, "recorded", "actuary", "snapshot", "--request-timeout=1m", "--node", cluster.node.Name, "-f", file)
		// kubelet's last sample must be of this case.
		time.Sleep(time.Until(setAt.Add(20 * time.Second)))
		if !isRight("a snapshot", "--snapshot", file) || (want != cpu.Unhindered && !isRight("kubelet", "--source=kubelet")) {
			t.Errorf("a source has missed a case of %s", want)
		}
	}
	t.Logf("%d of %d verdicts are right", right, cases)
	if right < leastRight {
		t.Error("that is too few")
	}
}

// TestShares compares the shares that explain works out with those that busy containers get.
func TestShares(t *testing.T) {
	s := newStage(t,
		fixture.Pod("pair", "20m/ 16Mi/64Mi", fixture.Args("-spin"), func(spec *corev1.PodSpec) {
			spec.Containers = append(spec.Containers, fixture.Container("large", "160m/ 16Mi/64Mi", "-spin"))
		}),
		fixture.Pod("small", "60m/ 16Mi/64Mi", fixture.Args("-spin")),
		fixture.Pod("medium", "120m/ 16Mi/64Mi", fixture.Args("-spin")),
	)
	names := []string{"pair", "small", "medium"}
	s.run(names...)
	s.compareShares(names)
	s.resize("small", "250m/")
	s.awaitSettled("small")
	s.compareShares(names)
}

// compareShares takes both as parts of these pods' sum, as Actuary's own pods are not busy.
func (s *stage) compareShares(names []string) {
	s.Helper()
	predicted := s.explain(append([]string{"--all"}, names...)...)
	files := s.kernel()
	var containers, stats []string
	for _, name := range names {
		for _, status := range s.pod(name).Status.ContainerStatuses {
			_, id, _ := strings.Cut(status.ContainerID, "://")
			containers = append(containers, name+"/"+status.Name)
			stats = append(stats, files.dirOf(id)+"/cpu.stat")
		}
	}
	read := "awk '/^usage_usec/ {print $2}' " + strings.Join(stats, " ")
	counters := strings.Fields(s.sh(read + "; sleep 20; " + read))
	used := make([]float64, len(containers))
	var allUsed, allPredicted float64
	for i, name := range containers {
		before, _ := strconv.ParseFloat(counters[i], 64)
		after, _ := strconv.ParseFloat(counters[len(containers)+i], 64)
		used[i] = after - before
		allUsed += used[i]
		if predicted[name].Share == nil {
			s.Fatalf("%s has no share", name)
		}
		allPredicted += predicted[name].Share.ByWeight
	}
	for i, name := range containers {
		got, want := 100*predicted[name].Share.ByWeight/allPredicted, 100*used[i]/allUsed
		s.Logf("%s: predicted %.1f%%, measured %.1f%%", name, got, want)
		if math.Abs(got-want) > 2 {
			s.Errorf("the share of %s is off by more than 2 points", name)
		}
	}
}
