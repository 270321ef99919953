package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/serve"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// startServingAgent starts an agent that the plugin can reach by port-forward.
func (w *world) startServingAgent(args ...string) *process.Daemon {
	w.Helper()
	w.runAgentPod("agent")
	w.must(w.node.ServePortForward(w.Context(), w.host))
	agent := w.startAgent(append(args, "--diagnose", net.JoinHostPort(w.host.String(), strconv.Itoa(serve.Port)))...)
	w.awaitState(actuals.OK)
	return agent
}

// grant gives the account of viewer a Role or ClusterRole in a namespace, and waits until a command works by it.
func (w *world) grant(namespace, kind, role string, works func() bool) {
	w.Helper()
	w.must(manifests.Apply(w.Context(), plane.Admin, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "%s-%s", namespace: %s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %[2]q}
subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]`, w.node.Name, role, namespace, kind)))
	w.await("the role "+role, func(context.Context) error {
		if !works() {
			return errors.New("it does not work yet")
		}
		return nil
	})
}

func (w *world) grantDiagnosis(as func(...string) []string) {
	w.Helper()
	w.grant(agentNamespace, "Role", "actuary-diagnose", func() bool {
		_, status := w.cli(as("verify", "--remote", "--node", w.node.Name)...)
		return status < 2
	})
}

// follow starts a command that goes on until the test ends.
func (w *world) follow(args ...string) *process.Daemon {
	w.Helper()
	command, err := process.Start(w.command(args...), filepath.Join(w.TempDir(), "command.log"))
	w.must(err)
	w.Cleanup(command.Stop)
	return command
}

func TestTheDiagnosisRoleIsAllThatItTakesToAskAnAgent(t *testing.T) {
	w := newWatchedWorld(t)
	healthy := w.run("healthy", usual)
	web := w.run("web", usual)
	agent := w.startServingAgent()
	viewer := w.viewer()
	as := func(args ...string) []string { return viewer(append(args, "--remote")...) }
	w.expect(2, "Role actuary-diagnose", as("verify", "--node", w.node.Name)...)
	w.expect(0, "Role actuary-diagnose", as("top")...)
	w.grantDiagnosis(viewer)

	w.expect(0, `^OK: .* KERNEL .* Usage .* uses 1Mi of 128Mi`, as("explain", healthy.Name)...)
	watching := w.follow(as("verify", "--pod", "web", "--watch")...)
	following := w.follow(viewer("pods", "--watch", "--all", "-o", "wide")...)
	top := w.follow(as("top", "--watch")...)
	nodes := w.follow(w.admin("nodes", w.node.Name, "--watch")...)
	w.awaitLog(nodes, "1 OK")
	w.awaitLog(watching, "checked 1 of 1")
	w.awaitLog(following, "64Mi/128Mi")
	w.must(w.node.SetMemory(web, 32*mi))
	w.awaitLog(watching, "memory.limit 128Mi -> 32Mi")
	w.awaitLog(nodes, "critical KernelMismatch "+w.node.Name+"/web")
	w.awaitLog(top, "64Mi/32Mi")
	_, err := w.node.Ask(t.Context(), w.current(healthy), doubled)
	w.must(err)
	w.awaitLog(following, "ResizeInProgress")

	w.expect(1, `^Drift: .* \[32Mi\] .* History .* with no resize`, as("explain", "web")...)
	w.expect(0, `/web app 100m/500m 0m 0% - 64Mi/32Mi \[\.+\] 1Mi 0 KernelMismatch .*/healthy`, as("top")...)
	var served report.Report
	w.must(json.Unmarshal([]byte(w.expect(1, "", as("verify", "--node", w.node.Name, "-o", "json")...)), &served))
	if len(served.Pods) != 2 || len(served.History) == 0 {
		t.Errorf("want the namespace's two pods, and their history: %s", asJSON(served))
	}

	file := filepath.Join(t.TempDir(), "node.tar.gz")
	w.expect(0, "recorded 4 pods", as("snapshot", "--node", w.node.Name, "--anonymize", "-f", file)...)
	if out := w.expect(1, "KernelMismatch", "verify", "--snapshot", file); strings.Contains(out, "web") {
		t.Errorf("the snapshot names the pod:\n%s", out)
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the snapshot is not private: %v", err)
	}

	w.must(w.node.Remove(t.Context(), web))
	w.await("the history of the deleted pod", func(context.Context) error {
		if out, _ := w.cli(as("explain", "web", "--node", w.node.Name)...); !strings.Contains(out, "the pod was deleted") {
			return errors.New(out)
		}
		return nil
	})
	agent.Signal(syscall.SIGTERM)
	w.expect(2, "no answer on port", as("verify", "--node", w.node.Name)...)
}

// BenchmarkExplain measures the whole command, from a laptop's side, for one pod of a full node.
func BenchmarkExplain(b *testing.B) {
	const runs = 20
	w := newWatchedWorld(b)
	for i := range 110 {
		w.run(fmt.Sprint("web-", i), usual)
	}
	w.startServingAgent()
	explain := []string{"explain", "--remote", "web-0", "-n", w.node.Name, "--kubeconfig", plane.Kubeconfig}
	for b.Loop() {
		for range runs {
			w.expect(0, "KERNEL", explain...)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Milliseconds())/float64(b.N)/runs, "ms/explain")
}
