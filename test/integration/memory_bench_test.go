package integration

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
)

// driftingPods is one more than the agent reads one by one, so it lists all pods to confirm them.
const driftingPods = 6

func BenchmarkMemoryLargePods(b *testing.B) {
	n := newFullNode(b, 0)
	for slot := range 100 {
		pod, err := n.node.Run(b.Context(), fakenode.LargePod(n.node.Name, fmt.Sprint("large-", slot), slot))
		n.must(err)
		n.pods = append(n.pods, pod)
	}
	b.ReportMetric(float64(n.pods[0].Size())/1000, "pod-KB")
	reportPeaks(b, n)
}

// BenchmarkMemoryFinishedPods has 1,000 finished pods on a node that is full of running ones.
func BenchmarkMemoryFinishedPods(b *testing.B) {
	n := newFullNode(b, fakenode.FullNode)
	for i := range 1000 {
		pod, err := n.node.Run(b.Context(), fakenode.TypicalPod(n.node.Name, fmt.Sprint("job-", i), i))
		n.must(err)
		n.must(n.node.Finish(b.Context(), pod))
	}
	reportPeaks(b, n)
}

// refuseStreamingLists answers as an API server does that has the feature gate WatchList off.
func refuseStreamingLists(request *http.Request) int {
	if request.URL.Query().Has("sendInitialEvents") {
		return http.StatusUnprocessableEntity
	}
	return 0
}

// reportPeaks reports the most resident memory of an agent that finds some pods drifting.
func reportPeaks(b *testing.B, n *fullNode) {
	for name, answer := range map[string]fault{"streamed": nil, "listed": refuseStreamingLists} {
		n.proxy.set(answer)
		agent := n.startAsShipped()
		n.awaitState(actuals.OK)
		drifting := n.pods[:driftingPods]
		n.setWrongMemory(drifting...)
		n.awaitState(actuals.Drift)
		b.ReportMetric(agent.PID().Millicores(func() { eachSecond(time.Minute, n.relabel) }), name+"-agent-millicores")
		b.ReportMetric(agent.PID().MiB("VmHWM"), name+"-agent-MiB")

		agent.Signal(syscall.SIGTERM)
		for _, pod := range drifting {
			_, err := n.node.Actuate(b.Context(), pod)
			n.must(err)
		}
	}
}
