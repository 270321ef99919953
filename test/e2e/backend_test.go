//go:build e2e

package e2e

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/kube-actuary/actuary/test/internal/machine"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

// backend is all that the suite needs of a cluster with one node.
type backend interface {
	Kubeconfig() string
	// Run runs a shell script as root on the node. stdin may be nil.
	Run(ctx context.Context, stdin io.Reader, script string) (string, error)
	// LoadImage gives the node's runtime the image in a file.
	LoadImage(ctx context.Context, file string) error
}

// chooseBackend goes by what `testnode` and `kindcluster` put in the environment.
func chooseBackend() (backend, error) {
	kubeconfig := os.Getenv("KUBECONFIG")
	if name := os.Getenv("KIND_CLUSTER_NAME"); name != "" {
		return kindCluster{name: name, kubeconfig: kubeconfig}, nil
	}
	if dir := os.Getenv("TESTNODE_DIR"); dir != "" {
		return emulatedNode{Shell: machine.Shell(filepath.Join(dir, "ssh_config")), kubeconfig: kubeconfig}, nil
	}
	return nil, errors.New("the suite breaks things, so it runs only on a cluster of its own: use `make smoke`, `make e2e` or `make e2e-kind`")
}

type emulatedNode struct {
	machine.Shell
	kubeconfig string
}

func (n emulatedNode) Kubeconfig() string { return n.kubeconfig }

func (n emulatedNode) LoadImage(ctx context.Context, file string) error {
	archive, err := os.Open(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = n.Run(ctx, archive, "ctr -n k8s.io images import -")
	return err
}

type kindCluster struct{ name, kubeconfig string }

func (k kindCluster) Kubeconfig() string { return k.kubeconfig }

func (k kindCluster) Run(ctx context.Context, stdin io.Reader, script string) (string, error) {
	return process.Pipe(ctx, stdin, "docker", "exec", "--interactive", k.name+"-control-plane", "sh", "-c", script)
}

func (k kindCluster) LoadImage(ctx context.Context, file string) error {
	kind, err := tools.Go(ctx, "kind")
	if err != nil {
		return err
	}
	return process.Run(ctx, kind, "load", "image-archive", "--name", k.name, file)
}
