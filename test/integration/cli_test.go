package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// expect runs a command, and checks its exit status and that what it prints matches a pattern.
func (w *world) expect(status int, pattern string, args ...string) string {
	w.Helper()
	out, got := w.cli(args...)
	if got != status || !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(out), " ")) {
		w.Errorf("actuary %s: exit status %d, want %d and %q:\n%s", strings.Join(args, " "), got, status, pattern, out)
	}
	return out
}

func TestASnapshotGivesTheLiveFindingsAndNoSecret(t *testing.T) {
	w := newWorld(t)
	w.must(w.node.SetMemory(w.run("web", "100m/500m 64Mi/100M"), 32*mi))
	file := filepath.Join(t.TempDir(), "node.tar.gz")
	var live, recorded report.Report
	w.must(json.Unmarshal([]byte(w.expect(1, "KernelMismatch", "verify", "--host-root", w.node.Root, "-o", "json")), &live))
	w.expect(0, "recorded 2 pods", "snapshot", "--host-root", w.node.Root, "-f", file)
	w.must(json.Unmarshal([]byte(w.expect(1, "", "verify", "--snapshot", file, "-o", "json")), &recorded))
	// A kill that was not watched is dated by the reading that found it.
	clock := regexp.MustCompile(`\d\d:\d\d:\d\dZ`)
	withoutTimes := cmp.Comparer(func(a, b string) bool { return clock.ReplaceAllString(a, "") == clock.ReplaceAllString(b, "") })
	if diff := cmp.Diff(live, recorded, withoutTimes, cmpopts.IgnoreTypes(time.Time{}, report.CPUReading{})); diff != "" || live.Findings[0].Evidence.OOMKills != 2 {
		t.Errorf("(-live +recorded):\n%s", diff)
	}
	unpacked, err := process.Pipe(t.Context(), nil, "gunzip", "--stdout", file)
	if err != nil || !strings.Contains(unpacked, `"name":"web"`) || strings.Contains(unpacked, secret) {
		t.Errorf("error %v; the snapshot lacks the pod, or has its secret", err)
	}
}

func TestWhatCannotBeReadIsUnknown(t *testing.T) {
	w := newWorld(t)
	w.run("web", usual)
	verify := []string{"verify", "--host-root", w.node.Root}
	w.expect(0, "^OK: .* checked 2 of 2", verify...)
	w.expect(0, "^OK: .* no such file or directory: give the socket", append(verify, "--cri-socket", "/no/such.sock")...)
	w.expect(2, `^Unknown: .* no such node: "typo"; give this machine's node name with --node`, append(verify, "--node", "typo")...)

	other := filepath.Join(t.TempDir(), "kubeconfig")
	w.must(os.WriteFile(other, []byte(controlplane.Kubeconfig(plane.Admin, plane.NodeToken)), 0o600))
	w.expect(2, "^Unknown: .* checked 2 of 2.* pods is forbidden.* grant the ClusterRole", append(verify, "--kubeconfig", other)...)
	w.must(os.WriteFile(other, []byte(controlplane.Kubeconfig(plane.Admin, "expired")), 0o600))
	w.expect(2, "rejects the credentials", append(verify, "--kubeconfig", other)...)
}

func TestWithoutPermission(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	// Root may read anything, so there the program runs as nobody, in a copy that nobody may run.
	copied := filepath.Join(w.node.Root, "actuary")
	w.must(process.Run(t.Context(), "install", program, w.kubeconfig, w.node.Root))
	w.must(os.Chmod(w.node.Root, 0o755))
	w.must(os.Chmod(filepath.Join(w.node.PodDir(web), "memory.max"), 0))
	w.must(os.Chmod(filepath.Join(w.node.Root, "run/containerd/containerd.sock"), 0))
	cmd := w.command("verify", "--host-root", w.node.Root, "--kubeconfig", filepath.Join(w.node.Root, "kubeconfig"))
	if cmd.Path = copied; os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	out, _ := cmd.CombinedOutput()
	text := strings.Join(strings.Fields(string(out)), " ")
	if cmd.ProcessState.ExitCode() != 2 || strings.Count(text, "permission denied: run as root") != 2 {
		t.Errorf("exit status %d:\n%s", cmd.ProcessState.ExitCode(), out)
	}
}

func TestNodes(t *testing.T) {
	w := newWorld(t)
	windows := w.neighbour()
	held := w.neighbour()
	for node, system := range map[*world]string{w: "linux", windows: "windows", held: "linux"} {
		node.patchNode(fmt.Sprintf(`{"metadata": {"labels": {"test": %q, "kubernetes.io/os": %q}}}`, w.node.Name, system))
	}
	nodes := func(args ...string) []string {
		return append([]string{"nodes", "--kubeconfig", plane.Kubeconfig, "--context", "test", "-l", "test=" + w.node.Name}, args...)
	}
	held.publish(`{"version": 1, "state": "OK", "validUntil": "2999-01-01T00:00:00Z", "coverage": {"running": 4, "checked": 3},
		"totals": {"scheduler": {"cpu": "1"}, "corrected": {"cpu": "2"}, "replacement": {"cpu": "12500m", "memory": "64Gi"}},
		"hold": {"against": ["karpenter"], "reason": "Shrunk", "pods": [{"namespace": "shop", "name": "web"}], "omitted": 2,
			"since": "2020-01-01T10:00:00Z", "until": "2020-01-02T10:00:00Z"}}`)
	w.expect(0, `Unknown - - - - - no annotation.* OK - 3/4 1000m/0Mi 2000m/0Mi 12.5/64Gi node-\d+ Excluded .*`+
		`Shrunk 2020-01-01T10:00Z 2020-01-02T10:00Z against karpenter, for shop/web, 2 more 3 nodes: 1 Unknown, 1 OK, 1 excluded; 1 held`, nodes()...)
	w.expect(2, "", nodes("--exit-code")...)
	w.publish(`{"version": 1, "state": "OK", "observedAt": "2020-01-01T00:00:00Z", "validUntil": "2020-01-01T00:25:00Z"}`)
	w.expect(0, "Unknown .* expired .* ago", nodes()...)
	w.publish(`{"version": 9}`)
	w.expect(0, `^\[ { "name": "node-\d+", "state": "Unknown", "problem": "unknown version 9[^{]*} \]$`, nodes("-o", "json", "--state", "unknown")...)
	w.publish(`{"version": 1, "state": "OK", "validUntil": "2999-01-01T00:00:00Z"}`)
	w.expect(0, "2 OK, 1 excluded", nodes("--exit-code")...)

	web := w.run("web", usual)
	w.must(w.node.SetMemory(web, 32*mi))
	w.startAgent()
	w.awaitState("Drift")
	w.expect(1, `FINDING node-\d+ Drift \d+s \S+ 110m/96Mi 110m/96Mi 110m/96Mi critical KernelMismatch node-\d+/web 3 nodes`, nodes("--state=Drift", "--exit-code")...)

	// With the right to read Nodes, a fault shows although the agent writes no pod conditions.
	admin := []string{"--kubeconfig", plane.Kubeconfig, "-n", w.node.Name}
	w.expect(0, `/web Drift KernelMismatch .* critical: `, append(admin, "pods")...)
	w.expect(1, "no agent runs on node.* Drift: ", append(admin, "explain", "--remote", "web")...)
	w.expect(2, "no agent runs on node "+w.node.Name, append(admin, "verify", "--remote", "--pod", "web")...)
	w.expect(1, "Refused .* does not show all that is wrong", append(admin, "reassert", "--remote", "web")...)
	w.expect(0, "^node/"+w.node.Name+"$", append(admin, "nodes", w.node.Name, "-o", "name")...)
	w.expect(0, "^Drift$", append(admin, "nodes", "node/"+w.node.Name, "-o", "jsonpath={.items[0].state}")...)
	w.expect(2, `pod default/web: .* not found`, "explain", "--remote", "--kubeconfig", plane.Kubeconfig, "web")
}

func TestNodesSaysThatActuaryIsOlderThanTheCluster(t *testing.T) {
	w := newWorld(t)
	patch := []byte(`{"status": {"nodeInfo": {"kubeletVersion": "v1.99.0"}}}`)
	_, err := plane.Client.CoreV1().Nodes().PatchStatus(t.Context(), w.node.Name, patch)
	w.must(err)
	w.run("web", usual)
	w.startAgent()
	w.awaitState(actuals.OK)
	w.expect(0, "Actuary is older than the cluster: .* of 1 node", "nodes", w.node.Name, "--exit-code", "--kubeconfig", plane.Kubeconfig)
}

func (w *world) publish(annotation string) {
	w.Helper()
	w.patchNode(fmt.Sprintf(`{"metadata": {"annotations": {"actuary/actuals": %q}}}`, annotation))
}

// TestPruneRemovesConditionsGrantsAndPlaceholders touches every pod, so it runs before the tests that run in parallel.
func TestPruneRemovesConditionsGrantsAndPlaceholders(t *testing.T) {
	w := newWatchedWorld(t)
	isPlaceholder := func(pod *corev1.Pod) { pod.Labels[actuals.PlaceholderLabel] = "true" }
	web := w.run("web", usual, isPlaceholder)
	w.setCondition(web, corev1.PodCondition{Type: "example.com/Theirs", Status: corev1.ConditionTrue})
	w.setCondition(web, corev1.PodCondition{Type: actuals.EnforcedCondition, Status: corev1.ConditionTrue})
	placeholder := w.run("placeholder", usual, isPlaceholder, func(pod *corev1.Pod) { pod.Namespace = agentNamespace })
	controller := w.run("controller", usual, func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"app.kubernetes.io/name": "actuary", "app.kubernetes.io/component": "controller"}
	})
	w.patchNode(`{"metadata": {"annotations": {"actuary/release": "{}"}}}`)

	// The command runs with the rights of the chart's hook. The Job itself does nothing, as no controller runs here.
	hook, err := render(t.Context(), "--show-only", "templates/prune.yaml")
	w.must(errors.Join(err, manifests.Apply(t.Context(), plane.Admin, hook)))
	prune := []string{"prune", "--kubeconfig", w.kubeconfigOf(agentNamespace, "actuary-prune")}
	w.await("the hook's rights", func(context.Context) error {
		if out, _ := w.cli(prune...); !strings.Contains(out, "agents still exist") {
			return errors.New(out)
		}
		return nil
	})
	w.expect(0, "would prune .* 1 pod condition and 1 placeholder", append(prune, "--dry-run")...)
	w.must(w.node.Remove(t.Context(), controller))
	w.expect(0, "pruned .* 1 pod condition and 1 placeholder", prune...)

	if web = w.current(web); len(web.Status.Conditions) != 1 || web.Status.Conditions[0].Type != "example.com/Theirs" || web.DeletionTimestamp != nil {
		t.Errorf("want only the foreign condition, on a pod that stays: %s", asJSON(web))
	}
	if w.current(placeholder).DeletionTimestamp == nil || len(w.object().Annotations) > 0 {
		t.Errorf("the placeholder or the grant is left: %v", w.object().Annotations)
	}
	if _, err := plane.Client.CoreV1().ConfigMaps(actuals.StatusNamespace).Get(t.Context(), actuals.StatusName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading the watchdog's status gives %v", err)
	}
	w.must(w.node.Remove(t.Context(), placeholder))
}
