//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

// TestHistory has a systemd unit lower memory limits, and asks for the story once the agent has restarted and the pods are gone.
func TestHistory(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	holding := fixture.Args("-hold-mib=60")
	s.start(fixture.Pod("slow", usual, holding), fixture.Pod("sudden", usual, holding), fixture.Pod("unnamed", usual, holding))
	_, slow := s.cgroups("slow")
	_, sudden := s.cgroups("sudden")
	_, unnamed := s.cgroups("unnamed")

	// By default nobody is named. This limit kills at once, so the agent may never get to read it.
	s.sh(fmt.Sprintf("echo 24M >%s/memory.max", unnamed))
	s.awaitRestart("unnamed")

	s.nameWriters()
	s.sh("systemd-run --unit=watching --collect --property=StandardOutput=truncate:/run/watching.log actuary verify --watch")
	t.Cleanup(func() { s.sh("systemctl stop watching; rm -f /run/watching.log") })
	s.awaitText("the watch to start", "cat /run/watching.log", "Drift")
	s.writeFromUnit("tuner", slow, "96M")
	s.awaitReason("slow", actuals.Critical, actuals.KernelMismatch)
	s.awaitText("the watch to name the writer", "cat /run/watching.log", "kernel memory.limit 128Mi -> 96Mi, with no resize, written by sh in tuner.service")
	s.sh("systemctl stop watching")

	s.restartAgent()
	s.awaitText("the cause to name the writer", "actuary explain slow; true", "It was written by sh in tuner.service.")
	s.writeFromUnit("squeezer", slow, "24M")
	s.writeFromUnit("squeezer-too", sudden, "24M")
	s.awaitRestart("slow")
	s.awaitRestart("sudden")
	s.awaitReason("slow", actuals.Critical, actuals.KilledBelowLimit)
	s.awaitReason("sudden", actuals.Critical, actuals.KilledBelowLimit)
	s.restartAgent()
	s.deleteAll()

	story := s.awaitText("the whole story", "actuary explain slow; true",
		"Deleted: default/slow", "memory.max 128Mi -> 96Mi, with no resize, written by sh in tuner.service", "critical KernelMismatch",
		"OOM-killed", "restarted", "the pod was deleted")
	// The pods of an earlier run on this node come first.
	_, story, _ = strings.Cut(story, "History ")
	if !strings.Contains(story, "last read as 24Mi") && !strings.Contains(story, "OOM-killed below its limit") {
		t.Errorf("it neither has the limit that killed, nor says that it could not be read: %s", story)
	}
	// The writer of a limit that kills is on the line of the change, or if that was never read, on that of the kill.
	if !strings.Contains(story, "squeezer.service") {
		t.Errorf("it does not name the unit: %s", story)
	}
	if strings.Count(story, "critical KernelMismatch") > 2 || strings.Count(story, "OOM-killed") != 1 || !strings.Contains(story, "ended after") {
		t.Errorf("the finding should start once for each wrong value and then end, with one kill: %s", story)
	}
	if text := s.awaitText("a sudden kill", "actuary explain sudden; true", "OOM-killed"); !strings.Contains(text, "squeezer-too.service") {
		t.Errorf("it does not name the unit: %s", text)
	}
	if text := s.awaitText("a kill with no writer", "actuary explain unnamed; true", "OOM-killed"); strings.Contains(text, "last read as 128Mi") {
		t.Errorf("it blames a limit that was not in force: %s", text)
	}
	s.awaitText("the story in a snapshot", "actuary snapshot -f - | actuary explain slow --snapshot -; true", "tuner.service", "the pod was deleted")
	if files := s.sh("cat /var/lib/actuary/history.jsonl"); strings.Contains(files, secretArgument) {
		t.Errorf("the history has a writer's arguments: %s", files)
	}

	// The pod's Events give its node. The exit status is that of Unknown.
	remote := exec.CommandContext(s.ctx, filepath.Join(*built, "actuary"), "explain", "slow", "--remote", "--kubeconfig", cluster.Kubeconfig())
	if out, _ := remote.CombinedOutput(); !strings.Contains(string(out), "tuner.service") || remote.ProcessState.ExitCode() != 2 {
		t.Errorf("from outside the node it ends with %s: %s", remote.ProcessState, out)
	}
}

const (
	secretArgument = "hunter2"
	// textPatience is shorter than patience, as what a command should print has already happened.
	textPatience = 2 * time.Minute
)

// writeFromUnit sets a cgroup's memory.max from a systemd unit, whose process stays long enough to be looked up.
func (s *scenario) writeFromUnit(unit, dir, value string) {
	s.Helper()
	s.sh(fmt.Sprintf("systemd-run --unit=%s --collect --wait sh -c 'echo %s >%s/memory.max; sleep 5; true' %s", unit, value, dir, secretArgument))
}

// nameWriters replaces the agent with the one that the chart makes for nameWriters=true, until the test ends.
func (s *scenario) nameWriters() {
	s.Helper()
	s.Cleanup(func() { s.must(cluster.install(s.ctx)) })
	s.must(cluster.install(s.ctx, "nameWriters=true"))
}

// restartAgent replaces the agent's pod, and waits until the new one has made its first report.
func (s *scenario) restartAgent() {
	s.Helper()
	s.kubectl("rollout", "restart", "--namespace", agentNamespace, "daemonset/actuary")
	s.must(cluster.awaitAgent(s.ctx))
}

func (s *scenario) awaitRestart(name string) {
	s.Helper()
	s.awaitPod(name, "to restart", func(pod *corev1.Pod) error {
		if pod.Status.ContainerStatuses[0].RestartCount == 0 {
			return errors.New(asJSON(pod.Status.ContainerStatuses))
		}
		return settled(pod)
	})
}

// awaitText runs a script on the node until its output has some phrases in order, however its lines are wrapped.
func (s *scenario) awaitText(what, script string, phrases ...string) (text string) {
	s.Helper()
	var out string
	err := wait.For(s.ctx, textPatience, what, func(ctx context.Context) (err error) {
		out, err = cluster.Run(ctx, nil, script)
		text = strings.Join(strings.Fields(out), " ")
		rest := text
		for _, phrase := range phrases {
			var isThere bool
			if _, rest, isThere = strings.Cut(rest, phrase); !isThere {
				return errors.Join(err, fmt.Errorf("no %q in:\n%s", phrase, out))
			}
		}
		return nil
	})
	if err != nil {
		s.Error(err)
	} else {
		s.Log(out)
	}
	return text
}
