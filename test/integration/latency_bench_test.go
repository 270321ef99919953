package integration

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

var tries = flag.Int("tries", 100, "how many times each benchmark of latency measures")

const (
	// slowCall is how long each call to a slow runtime takes.
	slowCall = 4 * time.Second
	// startUpPause outlasts the pause that the loop may take after its first passes, which read every pod.
	startUpPause = 4 * time.Second
	// kubeletLag is the time from a change of the spec until kubelet acts on it.
	kubeletLag = 300 * time.Millisecond
)

func reportLatency(b *testing.B, samples []time.Duration) {
	b.ReportMetric(percentile(samples, 50), "p50-ms")
	b.ReportMetric(percentile(samples, 99), "p99-ms")
	b.ReportMetric(percentile(samples, 100), "max-ms")
}

// awaitObject waits until a watch delivers an object that passes a test. Polling would add to the time.
func awaitObject[T runtime.Object](tb testing.TB, events watch.Interface, passes func(T) bool) {
	tb.Helper()
	for deadline := time.After(patience); ; {
		select {
		case <-deadline:
			tb.Fatal("the object did not change as it should")
		case event := <-events.ResultChan():
			if object, ok := event.Object.(T); ok && passes(object) {
				return
			}
		}
	}
}

// watchForDrift returns a function that waits until the annotation says Drift.
func (n *fullNode) watchForDrift() (await func()) {
	events, err := plane.Client.CoreV1().Nodes().Watch(n.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.node.Name})
	n.must(err)
	return func() {
		defer events.Stop()
		awaitObject(n, events, func(node *corev1.Node) bool { return node.Annotations[actuals.StateKey] == string(actuals.Drift) })
	}
}

// watchForCondition returns a function that waits until actuary/Enforced has a status for the pod's generation.
func (n *fullNode) watchForCondition(pod *corev1.Pod, status corev1.ConditionStatus) (await func()) {
	events, err := plane.Client.CoreV1().Pods(pod.Namespace).Watch(n.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name})
	n.must(err)
	isWanted := func(c corev1.PodCondition) bool {
		return c.Type == actuals.EnforcedCondition && c.Status == status && c.ObservedGeneration == pod.Generation
	}
	return func() {
		defer events.Stop()
		awaitObject(n, events, func(current *corev1.Pod) bool { return slices.ContainsFunc(current.Status.Conditions, isWanted) })
	}
}

// askForMore changes the spec of a pod, and waits as long as kubelet would take to act.
func (n *fullNode) askForMore(slot int) *corev1.Pod {
	pod := n.pods[slot]
	size := fmt.Sprintf("100m/500m 64Mi/%dMi", 256+pod.Generation)
	pod, err := n.node.Ask(n.Context(), pod, fixture.Size(size))
	n.must(err)
	n.pods[slot] = pod
	time.Sleep(kubeletLag)
	return pod
}

// timeFaults gives each try another pod, and a new agent on a healthy node, so that no write waits for its turn.
// The pods are older than the minute in which they count as changing.
func timeFaults(b *testing.B, try func(n *fullNode, slot int, agent *process.Daemon) time.Duration) {
	n := newFullNode(b, fakenode.FullNode)
	time.Sleep(time.Minute)
	var samples []time.Duration
	for i := range *tries {
		slot := i % len(n.pods)
		agent := n.startUnprobed()
		n.awaitPage("/readyz", "200 ok")
		n.awaitState(actuals.OK)
		time.Sleep(startUpPause + time.Duration(n.random.IntN(500))*time.Millisecond)
		samples = append(samples, try(n, slot, agent))

		agent.Signal(syscall.SIGTERM)
		n.node.Runtime.Delay(0)
		_, err := n.node.Actuate(b.Context(), n.pods[slot])
		n.must(err)
	}
	reportLatency(b, samples)
}

func (n *fullNode) timeWrongValue(slot int) time.Duration {
	awaitDrift := n.watchForDrift()
	start := time.Now()
	n.setWrongMemory(n.pods[slot])
	awaitDrift()
	return time.Since(start)
}

// BenchmarkLatencyAtRest times a wrong value on a pod at rest, from its write to the annotation.
func BenchmarkLatencyAtRest(b *testing.B) {
	timeFaults(b, func(n *fullNode, slot int, _ *process.Daemon) time.Duration { return n.timeWrongValue(slot) })
}

// BenchmarkLatencySlowRuntime does the same while each call to the runtime is slow.
func BenchmarkLatencySlowRuntime(b *testing.B) {
	timeFaults(b, func(n *fullNode, slot int, _ *process.Daemon) time.Duration {
		n.node.Runtime.Delay(slowCall)
		return n.timeWrongValue(slot)
	})
}

// BenchmarkLatencyRestart times a wrong value from the start of an agent that finds the runtime slow.
func BenchmarkLatencyRestart(b *testing.B) {
	timeFaults(b, func(n *fullNode, slot int, first *process.Daemon) time.Duration {
		first.Signal(syscall.SIGTERM)
		n.node.Runtime.Delay(slowCall)
		n.setWrongMemory(n.pods[slot])
		awaitDrift := n.watchForDrift()
		start := time.Now()
		second := n.startUnprobed()
		defer second.Signal(syscall.SIGTERM)
		awaitDrift()
		return time.Since(start)
	})
}

// BenchmarkLatencyFailedResize times a resize that the runtime records and kubelet calls done, and that the kernel lacks.
// The time ends when both the annotation and the pod's condition have it.
func BenchmarkLatencyFailedResize(b *testing.B) {
	timeFaults(b, func(n *fullNode, slot int, _ *process.Daemon) time.Duration {
		pod := n.askForMore(slot)
		awaitDrift := n.watchForDrift()
		awaitCondition := n.watchForCondition(pod, corev1.ConditionFalse)
		n.node.LosesUpdates.Store(true)
		start := time.Now()
		_, err := n.node.Actuate(b.Context(), pod)
		n.must(err)
		n.node.LosesUpdates.Store(false)
		awaitDrift()
		awaitCondition()
		return time.Since(start)
	})
}

// BenchmarkLatencyEnforced times a resize that works, from when kubelet starts to apply it to the pod's condition.
func BenchmarkLatencyEnforced(b *testing.B) {
	n := newFullNode(b, fakenode.FullNode)
	n.startAsShipped()
	var samples []time.Duration
	for i := range *tries {
		time.Sleep(500 * time.Millisecond)
		pod := n.askForMore(i % len(n.pods))
		awaitCondition := n.watchForCondition(pod, corev1.ConditionTrue)
		start := time.Now()
		_, err := n.node.Actuate(b.Context(), pod)
		n.must(err)
		awaitCondition()
		samples = append(samples, time.Since(start))
	}
	reportLatency(b, samples)
}

// BenchmarkLatencyUnderChurn times a wrong value from its write to the pod's condition, on a node of 1,100 pods of which 50
// are resized each second. The rate that it reports is lower where the machine cannot keep that up.
func BenchmarkLatencyUnderChurn(b *testing.B) {
	const resizesPerSecond, resizers, faulty = 50, 10, 100
	n := newFullNode(b, 10*fakenode.FullNode)
	n.startAsShipped()
	time.Sleep(time.Minute)

	ctx, stop := context.WithCancel(b.Context())
	var churn sync.WaitGroup
	var resizes atomic.Int64
	ticks := time.Tick(time.Second / resizesPerSecond)
	for own := range slices.Chunk(n.pods[faulty:], (len(n.pods)-faulty)/resizers) {
		churn.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				<-ticks
				size := fixture.Size(fmt.Sprintf("100m/500m 64Mi/%dMi", 256+i))
				if _, err := n.node.Resize(ctx, own[i%len(own)], size); err == nil {
					resizes.Add(1)
				}
			}
		})
	}
	start := time.Now()
	time.Sleep(10 * time.Second)
	var samples []time.Duration
	for _, pod := range n.pods[:min(*tries, faulty)] {
		time.Sleep(time.Duration(n.random.IntN(300)) * time.Millisecond)
		awaitCondition := n.watchForCondition(pod, corev1.ConditionFalse)
		written := time.Now()
		n.setWrongMemory(pod)
		awaitCondition()
		samples = append(samples, time.Since(written))
	}
	b.ReportMetric(float64(resizes.Load())/time.Since(start).Seconds(), "resizes/s")
	stop()
	churn.Wait()
	reportLatency(b, samples)
}
