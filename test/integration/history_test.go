package integration

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func (w *world) awaitFile(path, text string) {
	w.Helper()
	w.await(path+" to have "+text, func(context.Context) error {
		content, err := os.ReadFile(path)
		if !strings.Contains(string(content), text) {
			return errors.Join(err, errors.New(string(content)))
		}
		return nil
	})
}

func TestTheHistoryOutlivesTheAgentAndThePod(t *testing.T) {
	w := newWorld(t)
	stateDir := filepath.Join(w.node.Root, "var/lib/actuary")
	file := filepath.Join(stateDir, "history.jsonl")
	w.must(os.MkdirAll(stateDir, 0o700))
	pod := w.run("web", usual)
	first := w.startAgent("--state-dir", stateDir, "--name-writers")
	w.awaitLog(first, "is not a mount of cgroup v2")
	w.awaitState(actuals.OK)
	if _, err := os.Stat(file); err == nil {
		t.Error("an idle agent wrote a history")
	}
	w.must(w.node.SetMemory(pod, 32*mi))
	w.awaitFile(file, "FindingStarted")
	first.Signal(syscall.SIGKILL)

	w.awaitLog(w.startAgent("--state-dir", stateDir), `"cause":"ChangedFromOutside"`)
	explain := []string{"explain", "web", "--host-root", w.node.Root}
	w.expect(1, "The value was right .* Who did is not known.* History .* memory.max 128Mi -> 32Mi, with no resize", explain...)

	w.must(w.node.ForceDelete(t.Context(), pod))
	w.awaitFile(file, "PodDeleted")
	w.must(w.node.Kill(pod))
	w.awaitFile(file, "FindingEnded")
	const story = "^Deleted: .*/web was on .* with no resize .* critical KernelMismatch.* the pod was deleted"
	if out := w.expect(2, story, explain...); strings.Count(out, "critical KernelMismatch") != 1 {
		t.Errorf("the finding should start once:\n%s", out)
	}
	snapshot := filepath.Join(t.TempDir(), "node.tar.gz")
	w.expect(0, "recorded", "snapshot", "--host-root", w.node.Root, "-f", snapshot)
	w.expect(2, story, "explain", "web", "--snapshot", snapshot)
	w.expect(2, "not found.* give its node with --node", "explain", "never", "--remote", "-n", w.node.Name)
}

func TestACommandSaysThatTheHistoryIsDamaged(t *testing.T) {
	w := newWorld(t)
	w.run("web", usual)
	stateDir := t.TempDir()
	w.must(os.WriteFile(filepath.Join(stateDir, "history.jsonl"), []byte(`{"version":2}`), 0o600))
	onNode := []string{"--host-root", w.node.Root, "--state-dir", stateDir}
	w.expect(0, "History cannot be read: .* version 2 is unknown", append([]string{"explain", "web"}, onNode...)...)
	w.expect(2, "no pod on node .* the history of deleted pods cannot be read", append([]string{"explain", "gone"}, onNode...)...)
}
