//go:build e2e

package karpenter

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

const (
	agentNamespace = "actuary"
	// window is how long each run is watched, from the first shrink.
	window   = 3 * time.Minute
	patience = 5 * time.Minute
)

var program = flag.String("actuary", "bin/actuary", "the program to run as the agent")

//go:embed cluster.yaml
var clusterYAML string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWithoutAHoldTheNodeIsReplacedAgainAndAgain(t *testing.T) {
	k := watch(t)
	if len(k.disrupted) < 2 {
		t.Error("the loop does not show, so the run with a hold proves nothing")
	}
}

func TestAHoldStopsThatUntilTheAgentDies(t *testing.T) {
	k := watch(t, "--hold=karpenter", "--hold-lease=40s")
	if t.Logf("from the shrink to the hold: %v", k.holdDelays); len(k.disrupted) > 0 || len(k.holdDelays) != 1 {
		t.Fatal("the node was not held")
	}
	k.killAgents()
	killedAt := time.Now()
	if lapsed, err := k.runUntil(t.Context(), patience, func() bool { return len(k.disrupted) > 0 }); !lapsed {
		t.Fatalf("the hold outlives the agent; %v", err)
	}
	t.Logf("the node was disrupted %s after the agent was killed", time.Since(killedAt).Round(time.Second))
}

// watch runs a cluster with one pod that is shrunk each time it starts.
func watch(t *testing.T, agentArgs ...string) *kubelets {
	t.Helper()
	t.Parallel()
	k := &kubelets{
		plane: &controlplane.ControlPlane{}, dir: t.TempDir(), agentArgs: agentArgs, nodes: map[string]*fakenode.Node{}, agents: map[string]*process.Daemon{},
		shrunkAt: map[string]time.Time{}, disrupted: map[string]bool{}, holdDelays: map[string]time.Duration{},
	}
	t.Cleanup(func() {
		k.killAgents()
		k.plane.Stop()
		for _, node := range k.nodes {
			node.Stop()
		}
	})
	karpenter := start(t, k)
	if shrunk, err := k.runUntil(t.Context(), patience, func() bool { return len(k.shrunkAt) > 0 }); !shrunk {
		t.Fatalf("the pod never ran; %v\n%s", err, karpenter.Log())
	}
	_, _ = k.runUntil(t.Context(), window, func() bool { return false })
	must(t, karpenter.Alive())
	t.Logf("in %s, Karpenter disrupted the shrunk pod's node %d times and made %d nodes", window, len(k.disrupted), len(k.nodes))
	return k
}

func start(t *testing.T, k *kubelets) *process.Daemon {
	t.Helper()
	if links, err := net.Interfaces(); err != nil || len(links) == 0 || hasAddress(links[1:]) {
		t.Fatal("Karpenter would listen on this machine's interfaces: use `make e2e-karpenter`")
	}
	ctx := t.Context()
	programs, err := tools.AllGo(ctx, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "karpenter", "helm")
	must(t, err)
	must(t, k.plane.Start(ctx, controlplane.Options{Dir: k.dir, Programs: programs}))
	must(t, k.plane.StartControllers(ctx, "--node-monitor-grace-period=1h"))
	must(t, install(ctx, k.plane, programs["helm"]))

	ports, err := controlplane.FreePorts(ctx, 2)
	must(t, err)
	cmd := exec.CommandContext(ctx, programs["karpenter"])
	cmd.Env = []string{
		"KUBECONFIG=" + k.plane.Kubeconfig, "SYSTEM_NAMESPACE=kube-system", "DISABLE_LEADER_ELECTION=true", "METRICS_PORT=" + ports[0], "HEALTH_PROBE_PORT=" + ports[1],
	}
	karpenter, err := process.Start(cmd, filepath.Join(k.dir, "karpenter.log"))
	must(t, err)
	t.Cleanup(karpenter.Stop)
	return karpenter
}

func hasAddress(links []net.Interface) bool {
	for _, link := range links {
		if addresses, _ := link.Addrs(); len(addresses) > 0 {
			return true
		}
	}
	return false
}

// install applies Karpenter's CRDs, the chart with its policy, and the workload.
func install(ctx context.Context, plane *controlplane.ControlPlane, helm string) error {
	source, sourceErr := tools.Source(ctx, "karpenter", "sigs.k8s.io/karpenter")
	checkout, err := tools.Checkout()
	if err := errors.Join(sourceErr, err); err != nil {
		return err
	}
	// The fake kubelet needs a CPU limit on every container.
	text, err := process.Pipe(ctx, nil, helm, "template", filepath.Join(checkout, "deploy/chart"), "--namespace", agentNamespace, "--no-hooks",
		"--kube-version", tools.KubernetesVersion, "--set", "hold.against={karpenter},resources.limits.cpu=1")
	for _, dir := range []string{"kwok/charts/crds", "kwok/apis/crds"} {
		files, _ := filepath.Glob(filepath.Join(source, dir, "*.yaml"))
		for _, file := range files {
			crd, readErr := os.ReadFile(file)
			text, err = text+"\n---\n"+string(crd), errors.Join(err, readErr)
		}
	}
	_, createErr := plane.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: agentNamespace}}, metav1.CreateOptions{})
	if err := errors.Join(err, createErr, manifests.Apply(ctx, plane.Admin, text)); err != nil {
		return err
	}
	return plane.WaitFor(ctx, "the CRDs", func(ctx context.Context) error { return manifests.Apply(ctx, plane.Admin, clusterYAML) })
}
