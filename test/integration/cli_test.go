package integration

import (
	"encoding/json"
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

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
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
	if diff := cmp.Diff(live, recorded, cmpopts.IgnoreTypes(time.Time{})); diff != "" || live.Findings[0].Evidence.OOMKills != 2 {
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
	w.expect(0, "no such file or directory: give the socket .* OK: ", append(verify, "--cri-socket", "/no/such.sock")...)
	w.expect(2, `no such node: "typo"; give this machine's node name with --node.* Unknown: `, append(verify, "--node", "typo")...)

	other := filepath.Join(t.TempDir(), "kubeconfig")
	w.must(os.WriteFile(other, []byte(controlplane.Kubeconfig(plane.Admin, plane.NodeToken)), 0o600))
	w.expect(2, "pods is forbidden.* grant the ClusterRole.* Unknown: .* checked 2 of 2", append(verify, "--kubeconfig", other)...)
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
	w.patchNode(fmt.Sprintf(`{"metadata": {"labels": {"test": %q}}}`, w.node.Name))
	nodes := []string{"nodes", "--kubeconfig", plane.Kubeconfig, "--context", "test", "-l", "test=" + w.node.Name}
	publish := func(text string) {
		w.patchNode(fmt.Sprintf(`{"metadata": {"annotations": {"actuary/actuals": %q}}}`, text))
	}
	w.expect(0, "Unknown - - - - - no annotation", nodes...)
	publish(`{"version": 1, "state": "OK", "observedAt": "2020-01-01T00:00:00Z", "validUntil": "2020-01-01T00:25:00Z"}`)
	w.expect(0, "Unknown .* expired .* ago", nodes...)
	publish(`{"version": 9}`)
	w.expect(0, `"state": "Unknown", "problem": "unknown version 9`, append(nodes, "-o", "json")...)

	w.must(w.node.SetMemory(w.run("web", usual), 32*mi))
	w.startAgent()
	w.awaitState("Drift")
	w.expect(0, `Drift \d+s 110m 110m 96Mi 96Mi critical KernelMismatch node-\d+/web$`, nodes...)
	w.expect(2, "no agent runs on node", "explain", "--remote", "--kubeconfig", plane.Kubeconfig, "-n", w.node.Name, "web")
	w.expect(2, `pod default/web: .* not found`, "explain", "--remote", "--kubeconfig", plane.Kubeconfig, "web")
}
