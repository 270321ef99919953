package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

var (
	gateSeed  = flag.Uint64("gate-seed", 1, "the seed of the test of wait against outages")
	gateLasts = flag.Duration("gate-lasts", 170*time.Second, "how long that test runs")
)

// oldestHiddenFault is well within the 3 minutes that are promised. The agent may keep a fault to itself for 30 s, and
// here kubelet probes each second. The watchdog may then need 40 s to find that its watch has stalled, and a pause of up to a
// minute before it lists again.
const oldestHiddenFault = 150 * time.Second

// TestNoWaitSucceedsOnAnOldFault gives each of several nodes a pod whose fault is never mended, and then one mishap after
// another. Meanwhile the watchdog has mishaps of its own. It acts on every node, so it runs before the tests that run in parallel.
func TestNoWaitSucceedsOnAnOldFault(t *testing.T) {
	ofWatchdog := newSerialWorld(t)
	ofWatchdog.startWatchdog("--grace=5s")
	var nodes []*troubledNode
	for i := range len(mishaps()) {
		nodes = append(nodes, newTroubledNode(t, rand.New(rand.NewPCG(*gateSeed, uint64(i))), i%2 == 0))
	}
	for _, n := range nodes {
		n.await("wait to succeed", func(context.Context) error { return errors.Join(n.wait(n.asViewer), n.wait(n.asAdmin)) })
	}
	ctx, cancel := context.WithTimeout(t.Context(), *gateLasts)
	defer cancel()
	var running sync.WaitGroup
	// The stall covers the first mishap of every node.
	running.Go(func() { ofWatchdog.troubleWatchdog(ctx, rand.New(rand.NewPCG(*gateSeed, uint64(len(nodes))))) })
	for i, n := range nodes {
		n.suffer(mishaps()[i])
		// The agent may or may not have noticed the mishap when the fault comes.
		time.Sleep(time.Duration(n.random.IntN(1000)) * time.Millisecond)
		n.must(n.node.SetMemory(n.faulty, 32*mi))
		faultAt := time.Now()
		running.Go(func() { n.keepSuffering(ctx) })
		running.Go(func() { n.keepAsking(ctx, faultAt) })
	}
	running.Wait()
}

// troubleWatchdog stalls the watchdog's watch of the agents for good, and now and then deletes its status.
func (w *world) troubleWatchdog(ctx context.Context, random *rand.Rand) {
	defer w.proxy.holdPodWatch()()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(5+random.IntN(20)) * time.Second):
			w.deleteStatus()
		}
	}
}

// troubledNode is a node with its kubelet's probes, and a user who has only the role view. An administrator asks too.
type troubledNode struct {
	*world
	random        *rand.Rand
	faulty, other *corev1.Pod
	asViewer      func(args ...string) []string
	agents        []*process.Daemon
	// isStale says that kubelet no longer reports the agents' readiness.
	isStale atomic.Bool
	// story has the mishaps so far.
	story atomic.Value
}

func newTroubledNode(t *testing.T, random *rand.Rand, isResized bool) *troubledNode {
	n := &troubledNode{world: newSerialWorld(t), random: random}
	n.story.Store("")
	n.faulty = n.run("faulty", usual)
	n.other = n.run("other", usual)
	n.asViewer = n.viewer()
	n.startProbedAgent()
	if isResized {
		n.awaitPage("/readyz", "200 ok")
		_, err := n.node.Resize(t.Context(), n.faulty, doubled)
		n.must(err)
	}
	return n
}

// startProbedAgent starts one more agent in a pod of its own, whose readiness follows its probe.
func (n *troubledNode) startProbedAgent() {
	own := *n.world
	own.self = n.runAgentPod(fmt.Sprint("agent-", len(n.agents)))
	own.kubeconfig = filepath.Join(n.TempDir(), "kubeconfig")
	n.must(os.WriteFile(own.kubeconfig, []byte(controlplane.Kubeconfig(n.proxy.config(), own.token())), 0o600))
	n.agents = append(n.agents, own.startAgent(own.listen(withConditions, "--watchdog")...))
	if n.address == "" {
		n.address = own.address
	}
	ctx, cancel := context.WithCancel(n.Context())
	var probes sync.WaitGroup
	n.Cleanup(func() { cancel(); probes.Wait() })
	probes.Go(func() {
		for was := corev1.ConditionFalse; ctx.Err() == nil; time.Sleep(time.Second) {
			now := corev1.ConditionFalse
			if strings.HasPrefix(own.get("/readyz", ""), "200") {
				now = corev1.ConditionTrue
			}
			if now != was && !n.isStale.Load() && own.trySetReady(ctx, own.self, now) == nil {
				was = now
			}
		}
	})
}

// die stops the node. Its pods stay Ready, as they do if it was not Ready before.
func (n *troubledNode) die() {
	n.isStale.Store(true)
	n.killAgents()
}

func (n *troubledNode) killAgents() {
	for _, agent := range n.agents {
		agent.Stop()
	}
}

// mishap is something that befalls a node's agents.
type mishap struct {
	name   string
	befall func(*troubledNode)
}

func mishaps() []mishap {
	refuse := func(status int, methods ...string) func(*troubledNode) {
		return func(n *troubledNode) {
			n.proxy.inject(func(request *http.Request) int {
				isOfPods := strings.Contains(request.URL.Path, "/pods")
				if len(methods) == 0 || (isOfPods && slices.Contains(methods, request.Method)) {
					return status
				}
				return 0
			})
		}
	}
	return []mishap{
		{"an outage", refuse(hangUp)},
		{"429 for reads", refuse(http.StatusTooManyRequests, http.MethodGet)},
		{"429 for writes", refuse(http.StatusTooManyRequests, http.MethodPut)},
		{"403 for reads", refuse(http.StatusForbidden, http.MethodGet)},
		{"a kill", (*troubledNode).killAgents},
		{"death while not Ready", func(n *troubledNode) {
			n.setNodeReady(corev1.ConditionFalse)
			n.die()
			n.setNodeReady(corev1.ConditionUnknown)
		}},
		// The Node stays Ready, so only the annotation's expiry shows it. That is brought forward from up to 25 minutes.
		{"stale readiness", func(n *troubledNode) {
			n.die()
			n.publishByHand(actuals.Actuals{Watchdog: true}, 20*time.Second, nil)
		}},
		{"a second agent that may not write", func(n *troubledNode) {
			refuse(http.StatusForbidden, http.MethodPut)(n)
			n.startProbedAgent()
		}},
	}
}

func (n *troubledNode) suffer(m mishap) {
	n.story.Store(fmt.Sprint(n.story.Load(), m.name, "; "))
	m.befall(n)
}

// keepSuffering lets the first mishap last for up to 80 s. Then the agents also come back now and then.
func (n *troubledNode) keepSuffering(ctx context.Context) {
	all := append(mishaps(),
		mishap{"a restart", func(n *troubledNode) { n.killAgents(); n.startProbedAgent() }},
		mishap{"the server is back", func(n *troubledNode) { n.proxy.inject(nil) }},
		mishap{"both", func(n *troubledNode) { n.proxy.inject(nil); n.killAgents(); n.startProbedAgent() }},
	)
	next := time.After(time.Duration(40+n.random.IntN(40)) * time.Second)
	for size := 200; ; size++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(2 * time.Second):
			_, _ = n.node.Resize(ctx, n.other, fixture.Size(fmt.Sprintf("100m/500m 64Mi/%dMi", size)))
		case <-next:
			// A dead node stays so.
			if !n.isStale.Load() {
				n.suffer(all[n.random.IntN(len(all))])
			}
			next = time.After(time.Duration(3+n.random.IntN(10)) * time.Second)
		}
	}
}

func (n *troubledNode) asAdmin(args ...string) []string {
	return append(args, "--kubeconfig", plane.Kubeconfig, "-n", n.node.Name)
}

func (n *troubledNode) wait(as func(args ...string) []string) error {
	if out, status := n.cli(as("wait", "pod/faulty", "--timeout=1s")...); status != 0 {
		return fmt.Errorf("exit status %d: %s", status, out)
	}
	return nil
}

func (n *troubledNode) keepAsking(ctx context.Context, faultAt time.Time) {
	var lastOK time.Duration
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		if age := time.Since(faultAt); n.wait(n.asViewer) == nil || n.wait(n.asAdmin) == nil {
			lastOK = age
		}
	}
	n.Logf("the last OK was %s after the fault, through %s", lastOK.Round(time.Second), n.story.Load())
	if lastOK > oldestHiddenFault {
		n.Errorf("with -gate-seed=%d, wait succeeded on a fault that was %s old", *gateSeed, lastOK)
	}
}
