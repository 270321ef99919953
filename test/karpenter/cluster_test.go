//go:build e2e

package karpenter

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

const (
	agentNamespace = "actuary"
	// window is how long each run is watched, from the first shrink.
	window   = 3 * time.Minute
	patience = 8 * time.Minute
)

var program = flag.String("actuary", "bin/actuary", "the program to run as the controller; actuary-agent is beside it")

//go:embed cluster.yaml
var clusterYAML string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// workload is the Deployment of a test, and the nodes that Karpenter may make for it.
type workload struct {
	Replicas int
	// CPU is what each pod is created with, and ShrinkTo its size once it has started. With no ShrinkTo it stays as it is.
	CPU      actuals.Millicores
	ShrinkTo fixture.Size
	// InstanceType is empty for any.
	InstanceType string
	// More is the YAML of further workloads, which have MorePods pods.
	More     string
	MorePods int
}

// newCluster starts a cluster with Karpenter and a workload. Nothing runs until its kubelets are stepped.
func newCluster(t *testing.T, load workload, agentArgs ...string) *kubelets {
	t.Helper()
	t.Parallel()
	k := &kubelets{
		plane: &controlplane.ControlPlane{}, dir: t.TempDir(), load: load, agentArgs: agentArgs,
		nodes: map[string]*fakenode.Node{}, agents: map[string]*process.Daemon{}, webPods: map[types.UID]bool{},
		shrunkAt: map[string]time.Time{}, disrupted: map[string]bool{}, holdDelays: map[string]time.Duration{},
	}
	t.Cleanup(func() {
		k.killAgents()
		k.plane.Stop()
		for _, node := range k.nodes {
			node.Stop()
		}
	})
	k.karpenter = start(t, k)
	return k
}

// await steps until done, and fails the test if that takes too long.
func (k *kubelets) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	if reached, err := k.runUntil(t.Context(), patience, done); !reached {
		t.Fatalf("waited in vain for %s: %s; %v", what, k.summary(), err)
	}
}

// runFor steps for a period.
func (k *kubelets) runFor(t *testing.T, period time.Duration) {
	t.Helper()
	_, _ = k.runUntil(t.Context(), period, func() bool { return false })
	must(t, k.karpenter.Alive())
}

// startController runs the controller with the rights and the policy that the chart gives it.
func (k *kubelets) startController(t *testing.T) {
	t.Helper()
	accounts := k.plane.Client.CoreV1().ServiceAccounts(agentNamespace)
	request, err := accounts.CreateToken(t.Context(), "actuary-controller", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	kubeconfig := filepath.Join(k.dir, "controller.conf")
	must(t, os.WriteFile(kubeconfig, []byte(controlplane.Kubeconfig(k.plane.Admin, request.Status.Token)), 0o600))
	cmd := exec.CommandContext(t.Context(), *program, "controller", "--kubeconfig", kubeconfig, "--namespace", agentNamespace, "--placeholder-image", image.Agent)
	controller, err := process.Start(cmd, filepath.Join(k.dir, "controller.log"))
	must(t, err)
	t.Cleanup(func() {
		controller.Stop()
		t.Logf("the controller's log:\n%s", controller.Log())
	})
}

func start(t *testing.T, k *kubelets) *process.Daemon {
	t.Helper()
	if !tools.OnlyLoopback() {
		t.Fatal("Karpenter would listen on this machine's interfaces: use `make e2e-karpenter`")
	}
	ctx := t.Context()
	programs, err := tools.AllGo(ctx, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "karpenter", "helm")
	must(t, err)
	must(t, k.plane.Start(ctx, controlplane.Options{Dir: k.dir, Programs: programs}))
	must(t, k.plane.StartControllers(ctx, "--node-monitor-grace-period=1h"))
	must(t, install(ctx, k.plane, programs["helm"], k.load))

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

// install applies Karpenter's CRDs, the chart with its policy, and the workload.
func install(ctx context.Context, plane *controlplane.ControlPlane, helm string, load workload) error {
	source, sourceErr := tools.Source(ctx, "karpenter", "sigs.k8s.io/karpenter")
	checkout, err := tools.Checkout()
	if err := errors.Join(sourceErr, err); err != nil {
		return err
	}
	// The fake kubelet needs a CPU limit on every container.
	text, err := process.Pipe(ctx, nil, helm, "template", filepath.Join(checkout, "deploy/chart"), "--namespace", agentNamespace, "--no-hooks",
		"--kube-version", tools.KubernetesVersion, "--set", "hold.against={karpenter},confineReads=false,resources.limits.cpu=1,helperResources.limits.cpu=1,controller.enabled=true,controller.replicas=0,watchdog.enabled=false")
	for _, dir := range []string{"kwok/charts/crds", "kwok/apis/crds"} {
		files, _ := filepath.Glob(filepath.Join(source, dir, "*.yaml"))
		for _, file := range files {
			crd, readErr := os.ReadFile(file)
			text = text + "\n---\n" + string(crd)
			err = errors.Join(err, readErr)
		}
	}
	_, createErr := plane.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: agentNamespace}}, metav1.CreateOptions{})
	if err := errors.Join(err, createErr, manifests.Apply(ctx, plane.Admin, text)); err != nil {
		return err
	}
	var objects strings.Builder
	if err := template.Must(template.New("cluster").Parse(clusterYAML)).Execute(&objects, load); err != nil {
		return err
	}
	return plane.WaitFor(ctx, "the CRDs", func(ctx context.Context) error { return manifests.Apply(ctx, plane.Admin, objects.String()) })
}
