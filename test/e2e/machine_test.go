//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// ownKernel skips a test that changes the whole kernel, which a kind node shares with its host.
func ownKernel(t *testing.T) {
	t.Helper()
	if _, emulated := cluster.backend.(emulatedNode); !emulated {
		t.Skip("it would change the host's kernel")
	}
}

func (s *scenario) awaitAgentLog(text string) {
	s.Helper()
	s.await("the agent to log "+text, func(ctx context.Context) error {
		log, err := cluster.kubectl(ctx, "logs", "--namespace", agentNamespace, "--selector", agentSelector, "--tail=50")
		if !strings.Contains(log, text) {
			return errors.Join(err, errors.New(log))
		}
		return nil
	})
}

// TestWatches counts the agent's inotify watches in the kernel, and then runs it out of them.
func TestWatches(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	awaitWatches := func(want string) {
		t.Helper()
		s.await("the agent to have "+want+" watches", func(ctx context.Context) error {
			_, err := cluster.Run(ctx, nil, `set -x; pid=$(pgrep --newest --full '^(/usr/local/bin/)?actuary-agent --')
				test "$(cat /proc/$pid/fdinfo/* | grep -c '^inotify wd')" = `+want)
			return err
		})
	}
	const oneForEachCgroup = `"$(find /sys/fs/cgroup/kubepods* /sys/fs/cgroup -maxdepth 4 -type d \( -path '*kubepods*' -o -name cgroup \) | sort -u | wc -l)"`
	s.start(fixture.Pod("brief", usual))
	awaitWatches(oneForEachCgroup)
	s.deleteAll()
	awaitWatches(oneForEachCgroup)

	const limit = "/proc/sys/fs/inotify/max_user_watches"
	restore := fmt.Sprintf("echo %s >%s", strings.TrimSpace(s.sh("cat "+limit)), limit)
	t.Cleanup(func() { s.sh(restore) })
	s.sh("echo 1 >" + limit)
	s.start(fixture.Pod("polled", usual))
	s.awaitAgentLog("raise the sysctl fs.inotify.max_user_watches")
	awaitWatches("0")
	_, container := s.cgroups("polled")
	s.write(container, "memory.max", "64M")
	s.awaitState(actuals.Drift)
	s.sh(restore)
	s.awaitAgentLog("the cgroups are watched again")
	awaitWatches(oneForEachCgroup)
}

// TestClockJump moves the node's clock past a pod's deletion deadline and a resize's five minutes, and back.
func TestClockJump(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	ending := fixture.Pod("ending", usual, fixture.Args("-ignore-term"))
	ending.Spec.TerminationGracePeriodSeconds = new(int64(600))
	s.start(ending, fixture.Pod("resizing", usual))
	release := s.breakUpdates("resizing", stallUpdates)
	s.resize("resizing", larger)
	s.delete("ending")
	s.awaitState(actuals.Resizing)

	setClock := func(offset time.Duration) { s.sh(fmt.Sprint("date --set @", time.Now().Add(offset).Unix()+1)) }
	defer setClock(0)
	setClock(20 * time.Minute)
	s.awaitAnnotation("the new time", func(a *actuals.Actuals) bool { return time.Until(a.ObservedAt) > 10*time.Minute })
	// This is twice the time that a finding on such a pod takes to settle.
	time.Sleep(30 * time.Second)
	setClock(0)
	s.awaitAnnotation("the right time", func(a *actuals.Actuals) bool { return time.Until(a.ObservedAt) < time.Minute })
	release()
	s.sh("crictl stop --timeout 0 " + s.containerID("ending"))
	s.awaitSettled("resizing")
	// kubelet gives up on a stalled update after two minutes, and says so itself.
	s.assertNoAlarm(actuals.ResizeFailed)
}
