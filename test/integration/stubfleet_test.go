package integration

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/stubfleet"
)

// onStub returns a world whose commands reach a stub in place of the API server.
func onStub(t testing.TB, fleet *stubfleet.Fleet) *world {
	t.Helper()
	w := newSerialWorld(t)
	config, stop, err := fleet.Start()
	w.must(err)
	t.Cleanup(stop)
	w.must(os.WriteFile(w.kubeconfig, []byte(controlplane.Kubeconfig(config, "")), 0o600))
	return w
}

// outputOf runs a command with -o json, and returns what it printed and its exit status.
func outputOf[T any](w *world, args ...string) (output T, status int) {
	w.Helper()
	cmd := w.command(append(args, "-o", "json")...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	text, _ := cmd.Output()
	if err := json.Unmarshal(text, &output); err != nil {
		w.Fatalf("actuary %s: %v: %s", strings.Join(args, " "), err, stderr.String())
	}
	return output, cmd.ProcessState.ExitCode()
}

type verdicts struct {
	Pods []struct {
		Node, Source string
		State        actuals.State
		Reason       actuals.Reason
	}
}

type topRows struct {
	Containers []struct {
		Node       string
		FromKernel bool
		Template   actuals.Resources
		CPU        *struct{ Used actuals.Millicores }
		Metrics    *actuals.Amounts
	}
}

func TestATroubledKubeletHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	fleet := &stubfleet.Fleet{
		Nodes: 40, PodsPerNode: 2, Troubles: map[int]stubfleet.Trouble{0: stubfleet.Hangs, 1: stubfleet.Refuses, 2: stubfleet.Windows, 3: stubfleet.WrongLimit},
	}
	w := onStub(t, fleet)
	result, status := outputOf[verdicts](w, "pods", "-A", "--all", "--exit-code", "--request-timeout=20s")
	counts := map[string]int{}
	for _, pod := range result.Pods {
		counts[pod.Source+" "+string(pod.State)+" "+string(pod.Reason)]++
	}
	want := map[string]int{
		"kubelet Unknown KubeletUnreachable": 2, "kubelet Unknown KubeletRefused": 2, "kubelet Unknown NotLinux": 2,
		"kubelet Drift KernelMismatch": 1, "kubelet OK ": 73,
	}
	if !maps.Equal(counts, want) || status != 1 || fleet.Counts().MostInFlight > 16 {
		t.Errorf("exit status %d, %v, %+v", status, counts, fleet.Counts())
	}

	w = onStub(t, &stubfleet.Fleet{Nodes: 40, PodsPerNode: 2, Troubles: map[int]stubfleet.Trouble{1: stubfleet.Refuses, 2: stubfleet.Windows, 3: stubfleet.WrongLimit}})
	nodes, status := outputOf[[]struct{ Name, State, Reason, Source string }](w, "nodes", "--exit-code")
	if got := asJSON(nodes[:3]); status != 1 || got != `[{"Name":"node-3","State":"Drift","Reason":"","Source":"kubelet"},`+
		`{"Name":"node-1","State":"Unknown","Reason":"KubeletRefused","Source":""},{"Name":"node-2","State":"Unknown","Reason":"NotLinux","Source":""}]` {
		t.Errorf("exit status %d, %s", status, got)
	}
}

func TestKubeletIsAskedOnlyWhereItShouldBe(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fleet *stubfleet.Fleet
		args  []string
		want  actuals.State
	}{
		"no agent":                 {&stubfleet.Fleet{}, []string{"pods"}, actuals.OK},
		"only agents are wanted":   {&stubfleet.Fleet{}, []string{"pods", "--source=agent"}, actuals.Unknown},
		"a wait":                   {&stubfleet.Fleet{}, []string{"wait", "--timeout=0", "--field-selector=spec.nodeName=node-0"}, actuals.Unknown},
		"a tenant":                 {&stubfleet.Fleet{IsTenant: true}, []string{"pods"}, actuals.Unknown},
		"a silent agent":           {&stubfleet.Fleet{HasAgents: true}, []string{"pods"}, actuals.Unknown},
		"kubelet is what's wanted": {&stubfleet.Fleet{HasAgents: true}, []string{"pods", "--source=kubelet"}, actuals.OK},
	} {
		c.fleet.Nodes = 2
		c.fleet.PodsPerNode = 1
		result, _ := outputOf[struct{ State actuals.State }](onStub(t, c.fleet), append(c.args, "-A")...)
		if wasAsked := c.fleet.Counts().ToNodes > 0; result.State != c.want || wasAsked != (c.want == actuals.OK) {
			t.Errorf("%s: %s, %+v", name, result.State, c.fleet.Counts())
		}
	}
}

func TestTopWaitsForAPausedAgentOnlyOnce(t *testing.T) {
	t.Parallel()
	fleet := &stubfleet.Fleet{Nodes: 2, PodsPerNode: 1, HasAgents: true, Troubles: map[int]stubfleet.Trouble{1: stubfleet.Hangs}}
	result, _ := outputOf[topRows](onStub(t, fleet), "top", "--remote", "-A")
	for _, row := range result.Containers {
		hasAnswered := row.FromKernel && row.CPU != nil && row.CPU.Used == 100
		if hasAnswered != (row.Node == "node-0") || row.Template.Limits.Memory != actuals.Of[actuals.Bytes](512*mi) {
			t.Errorf("%s", asJSON(row))
		}
	}
	// Each call takes two requests here.
	if len(result.Containers) != 2 || fleet.Counts().ToNodes != 2*3 {
		t.Errorf("%d containers, %+v", len(result.Containers), fleet.Counts())
	}
}

func TestATenantsTopHasTheMetricsAPIsUsage(t *testing.T) {
	t.Parallel()
	result, _ := outputOf[topRows](onStub(t, &stubfleet.Fleet{Nodes: 1, PodsPerNode: 2, IsTenant: true}), "top", "--remote", "-A")
	if rows := result.Containers; len(rows) != 2 || asJSON(rows[0].Metrics) != `{"cpu":"123m","memory":"128Mi"}` || rows[1].Metrics != nil {
		t.Errorf("%s", asJSON(rows))
	}
}

func TestAFrameOfTopListsNothingAgain(t *testing.T) {
	t.Parallel()
	fleet := &stubfleet.Fleet{Nodes: 30, PodsPerNode: 30, HasAgents: true}
	w := onStub(t, fleet)
	top := w.follow("top", "--remote", "-A", "--watch")
	afterFrames := func(count int) stubfleet.Counts {
		w.await("a frame", func(context.Context) error {
			if strings.Count(top.Log(), "THROTTLED") < count {
				return errors.Join(top.Alive(), errors.New("there are too few"))
			}
			return nil
		})
		return fleet.Counts()
	}
	first := afterFrames(1)
	third := afterFrames(3)
	frames := strings.Count(top.Log(), "THROTTLED")
	// Each frame reads the watchdog's status.
	if third.Lists != first.Lists || third.Others > first.Others+frames+1 || !strings.Contains(top.Log(), " 100m ") {
		t.Errorf("%+v after the first frame, and %+v after %d", first, third, frames)
	}
}

// BenchmarkWholeCluster measures the plugin alone. The stub shares the machine, and takes as much CPU again.
func BenchmarkWholeCluster(b *testing.B) {
	for _, c := range []struct {
		name, command    string
		fleet            *stubfleet.Fleet
		mostCPU, mostMiB float64
	}{
		{"pods-100-kubelets", "pods --all", &stubfleet.Fleet{Nodes: 100, PodsPerNode: 110}, 20, 200},
		{"pods-1000-kubelets", "pods --all", &stubfleet.Fleet{Nodes: 1000, PodsPerNode: 110}, 200, 400},
		{"top-2000-agents", "top --remote", &stubfleet.Fleet{Nodes: 2000, PodsPerNode: 11, HasAgents: true}, 20, 200},
		{"top-2000-kubelets", "top --remote", &stubfleet.Fleet{Nodes: 2000, PodsPerNode: 11}, 20, 200},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := onStub(b, c.fleet)
			file, err := os.CreateTemp(b.TempDir(), "output")
			w.must(err)
			cmd := w.command(append(strings.Fields(c.command), "-A", "--request-timeout=2m")...)
			cmd.Env = append(cmd.Env, "GOMAXPROCS=2")
			cmd.Stdout = file
			start := time.Now()
			w.must(errors.Join(cmd.Run(), file.Close()))
			took := time.Since(start)
			pods := c.fleet.Nodes * c.fleet.PodsPerNode
			if judged := countLines(w, file.Name(), " OK ") + countLines(w, file.Name(), "[........"); judged < pods {
				b.Errorf("%d of %d pods were read", judged, pods)
			}
			usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
			seconds := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			peak := float64(usage.Maxrss) / 1024
			counts := c.fleet.Counts()
			b.ReportMetric(took.Seconds(), "s")
			b.ReportMetric(seconds, "CPU-s")
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(float64(counts.Others), "other-requests")
			b.ReportMetric(float64(counts.MostInFlight), "in-flight")
			b.ReportMetric(float64(counts.MetricsBytes)/mi/float64(c.fleet.Nodes), "MiB/reply")
			if seconds > c.mostCPU || peak > c.mostMiB || counts.MostInFlight > 16 || (c.fleet.Nodes == 2000 && counts.Others >= 200) {
				b.Errorf("%.1f s of CPU, %.0f MiB, %+v", seconds, peak, counts)
			}
		})
	}
}
