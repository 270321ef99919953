package dockerhost

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/machine"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

//go:embed assemble.sh
var assembleScript string

// nodePrograms are mounted from the payload disk. In the image they would add minutes to `docker import`.
func nodePrograms() []string {
	return []string{
		"containerd", "containerd-shim-runc-v2", "ctr", "crictl", "kubelet", "kubeadm", "kubectl",
		"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler",
	}
}

// assembleNodeImage returns a tar of a Debian tree with the files of kind's base image.
func assembleNodeImage(ctx context.Context, ctr string) (string, error) {
	tree, err := tools.DebianTree(ctx, "kind", tools.Trixie, "systemd", "conntrack", "iptables", "iproute2", "mount", "kmod", "procps", "jq", "curl", "containernetworking-plugins")
	if err != nil {
		return "", err
	}
	kind, err := tools.Source(ctx, "kind", "sigs.k8s.io/kind")
	if err != nil {
		return "", err
	}
	settings := []string{
		"TREE=" + tree, "KIND_FILES=" + filepath.Join(kind, "images/base/files"), "CTR=" + ctr, "PAYLOAD=" + machine.PayloadDir,
		"PROGRAMS=" + strings.Join(nodePrograms(), " "), "VERSION=" + tools.KubernetesVersion, "WORKLOAD=" + image.Workload,
	}
	dir, err := tools.Cached("kind-node", append([]string{assembleScript}, settings...), func(dir string) error {
		assemble := exec.CommandContext(ctx, "bash", "-c", assembleScript)
		assemble.Dir = dir
		assemble.Env = append(os.Environ(), settings...)
		_, err := process.Output(assemble)
		return err
	})
	return filepath.Join(dir, "node.tar"), err
}
