package cadvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const (
	mi = 1 << 20
	// chartLimit is the memory limit that the chart gives the agent.
	chartLimit = 128 * mi
	// driftingPods is one more than the agent reads one by one, so it lists all pods to confirm them.
	driftingPods = 6
)

// limitedNode is a simulated node whose agent runs in a real cgroup with the chart's memory limit.
type limitedNode struct {
	*testing.B
	client kubernetes.Interface
	node   *fakenode.Node
	cgroup *os.File
}

func newLimitedNode(b *testing.B, name string) limitedNode {
	client := connect(b)
	node, err := fakenode.Attach(b.Context(), client, name)
	must(b, err)
	b.Cleanup(node.Stop)
	must(b, node.Register(b.Context()))
	dir := filepath.Join(mount, name)
	must(b, makeCgroup(dir))
	must(b, os.WriteFile(filepath.Join(dir, "memory.max"), fmt.Append(nil, chartLimit), 0))
	cgroup, err := os.Open(dir)
	must(b, err)
	b.Cleanup(func() { must(b, cgroup.Close()) })
	return limitedNode{B: b, client: client, node: node, cgroup: cgroup}
}

func BenchmarkLimitLargePods(b *testing.B) {
	n := newLimitedNode(b, "large")
	var pods []*corev1.Pod
	for slot := range 100 {
		pod, err := n.node.Run(b.Context(), fakenode.LargePod(metav1.NamespaceDefault, fmt.Sprint("large-", slot), slot))
		must(b, err)
		pods = append(pods, pod)
	}
	n.reportPeak(pods[:driftingPods])
}

func BenchmarkLimitFinishedPods(b *testing.B) {
	n := newLimitedNode(b, "finished")
	var running []*corev1.Pod
	for slot := range fakenode.FullNode + 1000 {
		pod, err := n.node.Run(b.Context(), fakenode.TypicalPod(metav1.NamespaceDefault, fmt.Sprint("job-", slot), slot))
		must(b, err)
		if slot < fakenode.FullNode {
			running = append(running, pod)
		} else {
			must(b, n.node.Finish(b.Context(), pod))
		}
	}
	n.reportPeak(running[:driftingPods])
}

// reportPeak has the agent find some pods drifting, and reports the most that its cgroup was charged.
func (n limitedNode) reportPeak(drifting []*corev1.Pod) {
	agent, err := process.Start(n.command(), filepath.Join(n.TempDir(), "agent.log"))
	must(n.B, err)
	defer agent.Stop()
	n.awaitState(actuals.OK, agent)
	for _, pod := range drifting {
		must(n.B, n.node.SetMemory(pod, 32*mi))
	}
	n.awaitState(actuals.Drift, agent)
	must(n.B, agent.Alive())

	text, err := os.ReadFile(filepath.Join(n.cgroup.Name(), "memory.peak"))
	must(n.B, err)
	var peakBytes float64
	_, err = fmt.Sscan(string(text), &peakBytes)
	must(n.B, err)
	n.ReportMetric(peakBytes/mi, "cgroup-peak-MiB")
	n.ReportMetric(agent.PID().MiB("VmHWM"), "agent-MiB")
}

// command runs the agent in the limited cgroup, with the chart's environment.
func (n limitedNode) command() *exec.Cmd {
	args := []string{"--node", n.node.Name, "--kubeconfig", *kubeconfig, "--host-root", n.node.Root}
	cmd := exec.CommandContext(n.Context(), *program, args...)
	cmd.Env = []string{"GOMAXPROCS=1", fmt.Sprint("ACTUARY_MEMORY_LIMIT=", chartLimit)}
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(n.cgroup.Fd())}
	return cmd
}

func (n limitedNode) awaitState(want actuals.State, agent *process.Daemon) {
	must(n.B, wait.For(n.Context(), 5*time.Minute, string(want), func(ctx context.Context) error {
		object, err := n.client.CoreV1().Nodes().Get(ctx, n.node.Name, metav1.GetOptions{})
		if err == nil && object.Annotations[actuals.StateKey] != string(want) {
			return errors.Join(agent.Alive(), errors.New(agent.Log()))
		}
		return err
	}))
}
