package integration

import (
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/test/internal/fakenode"
)

// BenchmarkConditionLoad counts the writes to pods' status on one node whose pods were all resized before the install.
func BenchmarkConditionLoad(b *testing.B) {
	const catchingUp = 3 * time.Minute
	const quiet = time.Minute
	n := newFullNode(b, fakenode.FullNode)
	counted := 0
	report := func(unit string) {
		total := 0
		for _, request := range n.proxy.seen("PUT") {
			if strings.Contains(request, "/status") {
				total++
			}
		}
		b.ReportMetric(float64(total-counted), unit)
		counted = total
	}
	for slot := range n.pods {
		n.resize(slot)
	}
	agent := n.startAgent(withConditions)
	time.Sleep(catchingUp)
	report("install-writes")

	for slot := range n.pods {
		n.pods[slot] = n.current(n.pods[slot])
		n.resize(slot)
		n.awaitCondition(n.pods[slot], corev1.ConditionTrue)
	}
	report("resize-writes")

	agent.Signal(syscall.SIGTERM)
	n.startAgent(withConditions)
	time.Sleep(quiet)
	report("upgrade-writes")

	start := time.Now()
	for _, pod := range n.pods {
		n.must(n.node.SetMemory(pod, 32*mi))
	}
	stored := 0
	for _, pod := range n.pods {
		n.awaitCondition(pod, corev1.ConditionFalse)
		stored += n.current(pod).Size()
	}
	b.ReportMetric(time.Since(start).Seconds(), "fault-seconds")
	b.ReportMetric(float64(stored)/float64(len(n.pods))/1000, "pod-KB")
	time.Sleep(quiet)
	report("fault-writes")
}
