//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

var (
	churnSteps = flag.Int("churn-steps", 200, "the number of changes that TestChurn makes")
	churnSeed  = flag.Uint64("churn-seed", 1, "the seed of TestChurn")
)

// TestChurn resizes, restarts and replaces pods at random on a healthy node, without waiting for one change to
// finish before the next.
func TestChurn(t *testing.T) {
	const podCount = 6
	if isOldKubelet() {
		t.Skip("kubelet 1.34 really does leave drift when a container is resized while it is down")
	}
	s := begin(t)
	c := &churn{scenario: s, random: rand.New(rand.NewPCG(*churnSeed, 0)), done: map[string]int{}}
	for range podCount {
		c.names = append(c.names, c.add())
	}
	for _, name := range c.names {
		s.awaitSettled(name)
	}
	for i := range *churnSteps {
		if c.step(); i%10 == 0 {
			c.removeExited()
		}
		time.Sleep(time.Duration(c.random.IntN(3000)) * time.Millisecond)
		s.assertNoAlarm(actuals.ResizeDeferred)
	}
	for _, name := range c.names {
		s.resize(name, "20m/500m 32Mi/128Mi")
	}
	for _, name := range c.names {
		s.awaitPod(name, "to settle", func(pod *corev1.Pod) error {
			c.removeExited()
			return settled(pod)
		})
	}
	s.assertHealthy()
	s.assertNoAlarm(actuals.ResizeDeferred)
	t.Logf("seed %d: %v", *churnSeed, c.done)
}

type churn struct {
	*scenario
	random *rand.Rand
	names  []string
	made   int
	done   map[string]int
}

func (c *churn) add() string {
	c.made++
	pod := fixture.Pod(fmt.Sprint("churn-", c.made), "1m/500m 32Mi/128Mi")
	if c.made%3 == 0 {
		fixture.RestartToResize(&pod.Spec)
	}
	c.create(pod)
	return pod.Name
}

// removeExited keeps the node healthy. While a container's last run is still listed, kubelet 1.37 can miss its memory
// usage at every try, and then really does fail to lower its limit.
func (c *churn) removeExited() {
	c.sh("crictl ps --quiet --state exited --namespace default | xargs --no-run-if-empty crictl rm || true")
}

func (c *churn) step() {
	slot := c.random.IntN(len(c.names))
	kind := c.random.IntN(10)
	name := c.names[slot]
	// Requests are sometimes more than is free, which kubelet defers.
	size := fixture.Size(fmt.Sprintf("%dm/%dm %dMi/%dk", 1+c.random.IntN(280), 300+c.random.IntN(700), 8+c.random.IntN(32), 50_000+c.random.IntN(200_000)))
	statuses := c.pod(name).Status.ContainerStatuses
	running := len(statuses) > 0 && statuses[0].State.Running != nil
	switch {
	case kind == 0:
		c.delete(name)
		c.names[slot] = c.add()
		c.done["deletions"]++
	case kind == 1 && running:
		c.sh("crictl stop " + c.containerID(name) + " || true")
		c.done["restarts"]++
	default:
		c.resize(name, size)
		c.done["resizes"]++
	}
}
