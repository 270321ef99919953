//go:build e2e

package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/process"
)

const secret = "hunter2-planted"

// TestCLI runs the program in each place where people debug, on a node with one fault.
func TestCLI(t *testing.T) {
	s := begin(t)
	pod := fixture.Pod("edited", usual, fixture.Args(secret), func(spec *corev1.PodSpec) {
		spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
	})
	pod.Annotations = map[string]string{"example.com/token": secret}
	s.start(pod)
	followResize(s)
	_, container := s.cgroups("edited")
	s.write(container, "memory.max", "64M")
	s.awaitState(actuals.Drift)
	found := []string{"edited app KernelMismatch memory.limit 256Mi 64Mi"}
	inAgent := func(args ...string) string {
		out, _ := cluster.kubectl(s.ctx, append([]string{"exec", "--namespace", agentNamespace, "daemonset/actuary", "--", "actuary"}, args...)...)
		return out
	}

	assertFindings(t, s.verify(), found)
	assertFindings(t, s.decode(s.sh("actuary verify -o json --kubeconfig /etc/kubernetes/kubelet.conf || true")), found)
	assertFindings(t, s.decode(inAgent("verify", "-o", "json")), found)
	assertFindings(t, s.decode(underDebug(s)), found)

	withoutAPI := s.decode(s.sh("actuary verify -o json --kubeconfig /no/such/file || true"))
	assertFindings(t, withoutAPI, found)
	if len(withoutAPI.Unreadable) == 0 || withoutAPI.Unreadable[0] != actuals.LayerAPI {
		t.Errorf("without the API, unreadable is %v", withoutAPI.Unreadable)
	}

	snapshot := inAgent("snapshot", "-f", "-")
	recorded, _ := process.Pipe(s.ctx, strings.NewReader(snapshot), filepath.Join(*built, "actuary"), "verify", "--snapshot", "-", "-o", "json")
	assertFindings(t, s.decode(recorded), found)
	unpacked, err := process.Pipe(s.ctx, strings.NewReader(snapshot), "gunzip")
	s.must(err)
	if log := s.kubectl("logs", "--namespace", agentNamespace, "daemonset/actuary"); strings.Contains(unpacked+log, secret) {
		t.Error("the planted secret is in the snapshot or the agent's log")
	}

	for command, want := range map[string]string{
		"nodes":                     "critical KernelMismatch default/edited",
		"explain edited":            "[64Mi]",
		"explain -n default edited": "Drift: default/edited",
	} {
		if out := s.userWith(cluster.Kubeconfig()).kubectl(strings.Fields("actuary " + command)...).text; !strings.Contains(out, want) {
			t.Errorf("kubectl actuary %s does not say %q:\n%s", command, want, out)
		}
	}
}

// followResize checks that --watch shows a resize reaching each layer.
func followResize(s *scenario) {
	s.Helper()
	s.sh("systemd-run --unit actuary-watch --collect --property StandardOutput=truncate:/run/watch.log actuary verify --watch --pod default/edited")
	defer s.sh("systemctl stop actuary-watch")
	awaitLine := func(want string) {
		s.await("--watch to print "+want, func(ctx context.Context) error {
			if out, err := cluster.Run(ctx, nil, "cat /run/watch.log"); !strings.Contains(out, want) {
				return errors.Join(err, errors.New(out))
			}
			return nil
		})
	}
	awaitLine("checked 1 of 1")
	s.resize("edited", larger)
	for _, layer := range []string{"spec", "allocated", "runtime", "kernel", "status"} {
		awaitLine("app: " + layer + " memory.limit 128Mi -> 256Mi")
	}
	s.awaitSettled("edited")
}

// underDebug returns the report from a pod that `kubectl debug node` made, which has no rights of its own.
func underDebug(s *scenario) (out string) {
	s.Helper()
	created := s.kubectl("debug", "node/"+cluster.node.Name, "--image", image.Agent, "--profile", "general", "--", "actuary", "verify", "-o", "json")
	name := strings.Fields(strings.TrimPrefix(created, "Creating debugging pod "))[0]
	s.awaitPod(name, "to end", func(pod *corev1.Pod) error {
		if pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
			return errors.New(string(pod.Status.Phase))
		}
		return nil
	})
	return s.kubectl("logs", name)
}
