//go:build e2e

package vpa

import (
	"context"
	"errors"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

var program = flag.String("actuary", "bin/actuary", "the program to run as the controller; actuary-agent is beside it")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// daemon runs a program until the test ends, and shows the end of its log if that fails.
func daemon(t *testing.T, path string, args ...string) *process.Daemon {
	t.Helper()
	running, err := process.Start(exec.CommandContext(t.Context(), path, args...), filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() {
		running.Stop()
		if log := running.Log(); t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(path), log[max(len(log)-4000, 0):])
		}
	})
	return running
}

// startCluster starts a control plane with VPA's admission controller and updater. The tests play the recommender.
func startCluster(t *testing.T) *controlplane.ControlPlane {
	t.Helper()
	if !tools.OnlyLoopback() {
		t.Fatal("VPA would listen on this machine's interfaces: use `make e2e-vpa`")
	}
	ctx := t.Context()
	dir := t.TempDir()
	programs, err := tools.AllGo(ctx, "etcd", "kube-apiserver", "kube-controller-manager", "vpa-admission-controller", "vpa-updater")
	must(t, err)
	plane := &controlplane.ControlPlane{}
	t.Cleanup(plane.Stop)
	must(t, plane.Start(ctx, controlplane.Options{Dir: dir, Programs: programs}))
	must(t, plane.StartManager(ctx, "--controllers=deployment,replicaset,serviceaccount"))

	source, err := tools.Source(ctx, "vpa", "k8s.io/autoscaler/vertical-pod-autoscaler")
	must(t, err)
	definitions, err := os.ReadFile(filepath.Join(source, "deploy", "vpa-v1-crd-gen.yaml"))
	must(t, errors.Join(err, manifests.Apply(ctx, plane.Admin, string(definitions))))

	ports, err := controlplane.FreePorts(ctx, 3)
	must(t, err)
	common := []string{"--kubeconfig=" + plane.Kubeconfig, "--feature-gates=CPUStartupBoost=true"}
	certificate := filepath.Join(dir, "api.crt")
	admission := daemon(t, programs["vpa-admission-controller"], append(common,
		"--register-by-url", "--webhook-address=https://127.0.0.1", "--webhook-port="+ports[0], "--port="+ports[0], "--webhook-failure-policy-fail",
		"--client-ca-file="+certificate, "--tls-cert-file="+certificate, "--tls-private-key="+filepath.Join(dir, "api.key"),
		"--address="+net.JoinHostPort("127.0.0.1", ports[1]))...)
	daemon(t, programs["vpa-updater"], append(common, "--min-replicas=1", "--updater-interval=5s", "--address="+net.JoinHostPort("127.0.0.1", ports[2]))...)
	must(t, plane.WaitFor(ctx, "VPA's webhook", func(ctx context.Context) error {
		_, err := plane.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, "vpa-webhook-config", metav1.GetOptions{})
		return errors.Join(err, admission.Alive())
	}))
	return plane
}
