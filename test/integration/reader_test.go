package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cri"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/process"
)

func (w *world) readerSocket() string { return filepath.Join(w.node.Root, cri.ReaderSocketName) }

// startReader starts cri-reader as the chart does, with no credentials.
func (w *world) startReader() *process.Daemon {
	w.Helper()
	command := w.commandOf(agentProgram, "cri-reader", "--listen", w.readerSocket(), "--host-root", w.node.Root)
	command.Env = []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1", "POD_UID=" + string(w.self.UID), "GOMAXPROCS=1", "GOGC=25"}
	reader, err := process.Start(command, filepath.Join(w.TempDir(), "reader.log"))
	w.must(err)
	w.Cleanup(reader.Stop)
	return reader
}

func TestTheAgentGoesOnWithoutItsReaderAndSaysSo(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"it dies": syscall.SIGKILL, "it hangs": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pod := w.run("web", usual)
			reader := w.startReader()
			w.startAgent("--cri-socket", w.readerSocket())
			await := func(state actuals.State, unreadable ...actuals.Layer) (published *actuals.Actuals) {
				t.Helper()
				w.await(string(state), func(context.Context) (err error) {
					published, err = actuals.Read(w.object(), time.Now())
					if err == nil && (published.State != state || !slices.Equal(published.Unreadable, unreadable)) {
						err = errors.New(asJSON(published))
					}
					return err
				})
				return published
			}
			await(actuals.OK)

			w.must(syscall.Kill(int(reader.PID()), signal))
			w.must(w.node.SetMemory(pod, 32*mi))
			if published := await(actuals.Drift, actuals.LayerRuntime); !strings.Contains(published.Message, "cri-reader") {
				t.Errorf("the message is %q", published.Message)
			}

			reader.Stop()
			w.startReader()
			await(actuals.Drift)
		})
	}
}

func TestOnlyTheAgentHasATokenAndOnlyItsHelpersAreRoot(t *testing.T) {
	t.Parallel()
	_, objects := renderObjects(t, "--show-only", "templates/daemonset.yaml")
	template, _ := podOf(objects[0])
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(template.Object, &pod); err != nil {
		t.Fatal(err)
	}
	if automount := pod.Spec.AutomountServiceAccountToken; automount == nil || *automount || pod.Spec.HostPID || pod.Spec.ShareProcessNamespace != nil {
		t.Errorf("the containers share a token or their processes: %s", asJSON(pod.Spec))
	}
	want := map[string]string{"agent": "token cgroup metrics-token reader state", "cri-reader": "reader cri-0 cri-1 cri-2 cri-3", "share-state": "state"}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		var mounts []string
		for _, mount := range container.VolumeMounts {
			mounts = append(mounts, mount.Name)
		}
		isAgent := container.Name == "agent"
		security := container.SecurityContext
		isConfined := len(security.Capabilities.Add) == 0 && (*security.RunAsUser != 0) == isAgent && (len(container.Ports) > 0) == isAgent
		if strings.Join(mounts, " ") != want[container.Name] || !isConfined {
			t.Errorf("%s", asJSON(container))
		}
	}
}

// BenchmarkWholePod measures the agent and its reader together. The time at rest has one pass over all pods, as every 5 minutes do.
func BenchmarkWholePod(b *testing.B) {
	n := newFullNode(b, fakenode.FullNode)
	reader := n.startReader()
	agent := n.startAsShipped("--cri-socket", n.readerSocket())
	n.awaitState(actuals.OK)
	n.churn(time.Minute)
	b.ReportMetric(proportionalMiB(b, agent)+proportionalMiB(b, reader), "churn-MiB")
	time.Sleep(10 * time.Second)
	var agentMillicores float64
	readerMillicores := reader.PID().Millicores(func() {
		agentMillicores = agent.PID().Millicores(func() { time.Sleep(5 * time.Minute) })
	})
	b.ReportMetric(agentMillicores+readerMillicores, "millicores")
	b.ReportMetric(readerMillicores, "reader-millicores")
	b.ReportMetric(proportionalMiB(b, agent)+proportionalMiB(b, reader), "rest-MiB")
	b.ReportMetric(reader.PID().MiB("RssAnon"), "reader-own-MiB")
}

// proportionalMiB returns a process's resident memory, with each page divided among the processes that share it.
func proportionalMiB(b *testing.B, daemon *process.Daemon) float64 {
	b.Helper()
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", daemon.PID()))
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		b.Fatal(err)
	}
	return kibibytes / 1024
}
