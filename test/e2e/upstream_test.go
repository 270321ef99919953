//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/upstream"
)

var (
	upstreamDir      = flag.String("upstream", "", "where TestUpstream keeps its results, and resumes from")
	upstreamShard    = flag.Duration("upstream-shard", 2*time.Hour, "for how long TestUpstream starts more specs")
	upstreamParallel = flag.Int("upstream-parallel", 6, "how many specs TestUpstream runs at once")
)

// controlPod is broken on purpose, to show that an alarm would be heard.
const controlPod = "control"

// upstreamRun is one shard of Kubernetes' resize specs.
type upstreamRun struct {
	*scenario
	program upstream.Program
	results *upstream.Results

	heardControl atomic.Bool
	saving       sync.WaitGroup
}

// TestUpstream runs Kubernetes' own resize specs, and fails on any alarm that a spec did not cause on purpose.
func TestUpstream(t *testing.T) {
	if *upstreamDir == "" {
		t.Skip("it takes hours: run `make e2e-upstream`")
	}
	u := &upstreamRun{scenario: begin(t), program: upstream.Program(filepath.Join(*built, "resizespecs"))}
	specs, err := u.program.List(u.ctx)
	u.must(err)
	u.Logf("Kubernetes has %d resize specs", len(specs))
	u.results, err = upstream.OpenResults(*upstreamDir, slices.DeleteFunc(specs, upstream.Spec.NeedsAlphaGate))
	u.must(err)
	defer func() { u.Logf("of those that need no alpha gate, %s", u.results.Summary()) }()
	u.loadBusyBox()

	ctx, cancel := context.WithCancel(u.ctx)
	var listening, running sync.WaitGroup
	defer listening.Wait()
	defer running.Wait()
	defer cancel()
	listening.Go(func() { u.listen(ctx) })
	u.start(fixture.Pod(controlPod, usual))
	_, container := u.cgroups(controlPod)
	u.write(container, "memory.max", "64M")
	running.Go(func() { u.runShard(ctx) })
	u.await("the alarm of the control pod", func(context.Context) error {
		if !u.heardControl.Load() {
			return errors.New("it is not in the agent's log")
		}
		return nil
	})
	u.deleteAll()
	running.Wait()

	// The specs force-delete their pods, which can raise an alarm for as long as kubelet is stopping them.
	u.await("only the agent to run", func(ctx context.Context) error {
		_, err := cluster.Run(ctx, nil, `set -x; test "$(crictl pods --quiet --state ready | wc -l)" = 1`)
		return err
	})
	u.awaitState(actuals.OK)
}

func (u *upstreamRun) loadBusyBox() {
	u.Helper()
	busybox, err := tools.BusyBox(u.ctx)
	u.must(err)
	file := filepath.Join(u.TempDir(), "busybox.tar")
	u.must(u.program.SaveImage(u.ctx, file, busybox))
	u.must(cluster.LoadImage(u.ctx, file))
}

func (u *upstreamRun) runShard(ctx context.Context) {
	end := time.Now().Add(*upstreamShard)
	var workers errgroup.Group
	workers.SetLimit(*upstreamParallel)
	for _, spec := range u.results.Summary().Pending() {
		workers.Go(func() error {
			if time.Now().After(end) || ctx.Err() != nil {
				return ctx.Err()
			}
			return u.runSpec(ctx, spec)
		})
	}
	if err := workers.Wait(); err != nil {
		u.Error(err)
	}
}

func (u *upstreamRun) runSpec(ctx context.Context, spec upstream.Spec) error {
	const specTimeout = 30 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, specTimeout)
	defer cancel()
	if err := u.results.Start(spec); err != nil {
		return err
	}
	start := time.Now()
	state, output, err := u.program.Run(ctx, spec, cluster.Kubeconfig())
	logFile := filepath.Join(*upstreamDir, spec.Namespace()+".log")
	if err := errors.Join(err, os.WriteFile(logFile, []byte(output), 0o644)); err != nil {
		return err
	}
	u.Logf("%5.1fs: %s %s: %s", time.Since(start).Seconds(), spec.Namespace(), state, spec)
	if state != upstream.Passed && state != upstream.Skipped {
		u.Errorf("a spec failed its own checks: see %s", logFile)
	}
	return u.results.End(spec, state)
}

// listen follows the agent's log until ctx ends. Unlike the annotation, which is paced, the log has every alarm.
func (u *upstreamRun) listen(ctx context.Context) {
	defer u.saving.Wait()
	err := u.followAgentLog(ctx)
	if ctx.Err() == nil {
		u.Errorf("the agent's log is lost, and any later alarm with it: %v", err)
	}
}

func (u *upstreamRun) followAgentLog(ctx context.Context) error {
	agent, err := cluster.kubectl(ctx, "get", "pods", "--namespace", agentNamespace, "--selector", agentSelector, "--output=name")
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(strings.TrimSpace(agent), "pod/")
	options := &corev1.PodLogOptions{Container: "agent", Follow: true, TailLines: new(int64(0))}
	stream, err := cluster.client.CoreV1().Pods(agentNamespace).GetLogs(name, options).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	copied, err := os.OpenFile(filepath.Join(*upstreamDir, "agent.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer copied.Close()
	lines := bufio.NewScanner(io.TeeReader(stream, copied))
	for lines.Scan() {
		if err := u.hear(ctx, lines.Bytes()); err != nil {
			return fmt.Errorf("%s: %w", lines.Bytes(), err)
		}
	}
	return errors.Join(lines.Err(), errors.New("the log ended"))
}

// hear takes one line of the agent's log.
func (u *upstreamRun) hear(ctx context.Context, line []byte) error {
	var entry struct {
		upstream.Alarm
		State actuals.State `json:"state"`
	}
	if err := json.Unmarshal(line, &entry); err != nil {
		return err
	}
	isAlarm := entry.Severity.Exceeds(actuals.Info) || entry.State == actuals.Unknown
	if !isAlarm {
		return nil
	}
	if entry.Pod == controlPod {
		u.heardControl.Store(true)
		return nil
	}
	onPurpose, err := u.results.AddAlarm(entry.Alarm)
	if !onPurpose {
		u.Errorf("false alarm: %s", line)
		// The pod is about to change again, so the snapshot cannot wait for the test's end.
		u.saving.Go(func() { cluster.saveArtifacts(ctx, filepath.Join(u.Name(), time.Now().Format("20060102-150405.000"))) })
	}
	return err
}
