//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

const (
	agentUser = "65532"
	stateDir  = "/var/lib/actuary"
	// findProcesses starts a script that has the IDs of the two processes on the node.
	findProcesses = `agent=$(pgrep --newest --full '^(/usr/local/bin/)?actuary-agent --')
		reader=$(pgrep --newest --full '^(/usr/local/bin/)?actuary-agent cri-reader')
	`
)

// TestPrivilege looks at the installed pod from the node, and then takes its reader away.
func TestPrivilege(t *testing.T) {
	s := begin(t)
	s.start(fixture.Pod("tenant-web", usual, func(spec *corev1.PodSpec) {
		spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
	}))
	const token = "/root/var/run/secrets/kubernetes.io/serviceaccount/token"
	for script, want := range map[string]string{
		`stat -c %u /proc/$agent`:                                 agentUser,
		`grep -h CapEff /proc/$agent/status /proc/$reader/status`: "CapEff: 0000000000000000 CapEff: 0000000000000000",
		`find /proc/$agent/root/run /proc/$agent/root/host -path '*/sys' -prune -o -type s -printf '%f '`: "cri-reader.sock",
		`test -e /proc/$agent` + token + ` && test ! -e /proc/$reader` + token + ` && echo agent`:         "agent",
	} {
		if got := strings.Join(strings.Fields(s.sh(findProcesses+script)), " "); got != want {
			t.Errorf("%s gives %q, want %q", script, got, want)
		}
	}

	const runtime, reader = "unix:///run/containerd/containerd.sock", "unix:///proc/$agent/root/run/actuary/cri-reader.sock"
	_, id, _ := strings.Cut(s.pod("tenant-web").Status.ContainerStatuses[0].ContainerID, "://")
	s.putOnNode("cristatus")
	for endpoint, tellsSecret := range map[string]bool{runtime: true, reader: false} {
		out := s.sh(findProcesses + "cristatus -id " + id + " -endpoint " + endpoint)
		if !strings.Contains(out, "memory_limit_in_bytes") || strings.Contains(out, secret) != tellsSecret {
			t.Errorf("%s gives:\n%s", endpoint, out)
		}
	}
	// crictl insists on an image service, which the reader does not pass on.
	crictl := findProcesses + "crictl --timeout 60s --runtime-endpoint " + reader + " --image-endpoint " + runtime + " "
	for _, command := range []string{"stop " + id, "exec --sync " + id + " true", "update --memory 67108864 " + id} {
		if out := s.sh(crictl + command + " 2>&1 || true"); !strings.Contains(out, "cri-reader passes on") {
			t.Errorf("%s gives:\n%s", command, out)
		}
	}

	lacksRuntime := func(published *actuals.Actuals) bool {
		return slices.Contains(published.Unreadable, actuals.LayerRuntime)
	}
	s.sh(findProcesses + "kill -STOP $reader")
	t.Cleanup(func() { s.sh(findProcesses + "kill -CONT $reader || true") })
	_, container := s.cgroups("tenant-web")
	s.write(container, "memory.max", "64M")
	published := s.awaitAnnotation("the fault and the reader's silence", func(published *actuals.Actuals) bool {
		return published.Counts[actuals.KernelMismatch] == 1 && lacksRuntime(published)
	})
	if text := asJSON(published); !strings.Contains(published.Message, "cri-reader") || strings.Contains(text, "tenant-web") {
		t.Errorf("the annotation should name the reader, and no pod: %s", text)
	}
	s.sh(findProcesses + "kill -KILL $reader")
	s.awaitAnnotation("the new reader", func(published *actuals.Actuals) bool { return !lacksRuntime(published) })
	s.must(cluster.awaitAgent(s.ctx))
}

// TestDiagnose asks the agent as a user who has the Role actuary-diagnose, may view pods, and may not exec.
func TestDiagnose(t *testing.T) {
	s := begin(t)
	user := s.viewer()
	s.start(fixture.Pod("tenant-web", usual))
	_, container := s.cgroups("tenant-web")
	s.write(container, "memory.max", "64M")
	s.awaitState(actuals.Drift)
	user.expect(2, "(?i)diagnose|forbidden", "actuary", "verify", "--node", cluster.node.Name)

	s.kubectl("create", "rolebinding", "on-call", "--namespace", agentNamespace, "--role=actuary-diagnose", "--serviceaccount=default:owner")
	t.Cleanup(func() { s.kubectl("delete", "rolebinding", "on-call", "--namespace", agentNamespace) })
	user.expect(1, "no", "auth", "can-i", "create", "pods", "--subresource=exec", "--namespace", agentNamespace)
	user.expect(1, `RUNTIME KERNEL .* \[64Mi\].* History`, "actuary", "explain", "tenant-web")
	user.expect(1, "KernelMismatch .* memory.limit is 64Mi, not 128Mi", "actuary", "verify", "--node", cluster.node.Name)
	// After an earlier test, the agent's pod may have only just become Ready again.
	s.await("nodes to name the pod", func(context.Context) error {
		if got := s.userWith(cluster.Kubeconfig()).kubectl("actuary", "nodes"); got.status != 0 || !strings.Contains(got.text, "default/tenant-web") {
			return errors.New(got.text)
		}
		return nil
	})

	file := filepath.Join(t.TempDir(), "node.tar.gz")
	user.expect(0, "", "actuary", "snapshot", "--node", cluster.node.Name, "--anonymize", "-f", file)
	unpacked, err := process.Pipe(s.ctx, nil, "gunzip", "--stdout", file)
	info, statErr := os.Stat(file)
	s.must(errors.Join(err, statErr))
	if info.Mode().Perm() != 0o600 || strings.Contains(unpacked, "tenant-web") {
		t.Errorf("the snapshot has the mode %s, or names the pod", info.Mode())
	}
	user.expect(1, "KernelMismatch .* memory.limit is 64Mi, not 128Mi", "actuary", "verify", "--snapshot", file)

	// Another pod reaches the agent's metrics, and not its diagnosis.
	var agent corev1.Pod
	s.await("one agent", func(ctx context.Context) error {
		list, err := cluster.client.CoreV1().Pods(agentNamespace).List(ctx, metav1.ListOptions{LabelSelector: agentSelector})
		if err != nil || len(list.Items) != 1 {
			return errors.Join(err, errors.New("there are more, or none"))
		}
		agent = list.Items[0]
		return nil
	})
	for port, want := range map[int]string{9464: "open", 19464: "closed"} {
		script := fmt.Sprintf(`pid=$(head -1 %s/cgroup.procs %[1]s/*/cgroup.procs 2>/dev/null | grep -x '[0-9][0-9]*' | head -1)
			nsenter --target "$pid" --net timeout 30 bash -c '</dev/tcp/%s/%d' 2>/dev/null && echo open || echo closed`, container, agent.Status.PodIP, port)
		if got := strings.TrimSpace(s.sh(script)); got != want {
			t.Errorf("from another pod, port %d is %s", port, got)
		}
	}
}
