package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/cmd/internal/fakecluster"
)

const mi = fakecluster.Mi

// terminal runs `kubectl actuary` against fake clusters.
type terminal struct{ kubeconfig, cache string }

func newTerminal(t *testing.T) terminal {
	t.Helper()
	dir := t.TempDir()
	const config = `{clusters: [{name: fake, cluster: {server: "http://cluster.invalid"}}], current-context: fake,
contexts: [{name: fake, context: {cluster: fake, namespace: %s}}]}`
	file := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(file, fmt.Appendf([]byte("# YAML\n"), config, fakecluster.Namespace), 0o600); err != nil {
		t.Fatal(err)
	}
	return terminal{kubeconfig: file, cache: filepath.Join(dir, "cache")}
}

// ended is what a command has printed, and its exit status.
type ended struct {
	stdout, stderr string
	status         int
}

func (e ended) String() string {
	return fmt.Sprintf("exit status %d\n%s%s", e.status, e.stderr, e.stdout)
}

func (t terminal) run(ctx context.Context, fake *fakecluster.Cluster, args ...string) ended {
	var stdout, stderr bytes.Buffer
	a := &app{stdout: &stdout, stderr: &stderr, kubectl: genericclioptions.NewConfigFlags(true), forward: fake.Forward}
	a.kubectl.KubeConfig = &t.kubeconfig
	a.kubectl.CacheDir = &t.cache
	a.kubectl.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.Transport = fake
		return config
	}
	status := a.run(ctx, append([]string{"kubectl-actuary"}, args...))
	return ended{stdout: stdout.String(), stderr: stderr.String(), status: status}
}

func usualSize() fakecluster.Size {
	return fakecluster.Size{CPURequest: 100, CPULimit: 500, MemoryRequest: 64 * mi, MemoryLimit: 128 * mi}
}

// plainCluster has a healthy Deployment of two pods on two nodes, and Actuary installed. It is not started.
func plainCluster(rights fakecluster.Rights) *fakecluster.Cluster {
	return &fakecluster.Cluster{
		Minor: 37, Rights: rights, IsInstalled: true, Nodes: []*fakecluster.Node{{Name: "node-a", CPU: 8000}, {Name: "node-b", CPU: 8000}},
		Workload: fakecluster.Workload{Kind: fakecluster.Deployment, Replicas: 2, Template: []fakecluster.Size{usualSize()}, Usage: 40 * mi},
	}
}
