package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// BenchmarkWait times the whole command for a user who has only the role view, with a watchdog and a Ready agent.
func BenchmarkWait(b *testing.B) {
	const runs = 20
	w := newSerialWorld(b)
	w.startWatchdog()
	n := &troubledNode{world: w, asViewer: w.viewer()}
	n.startProbedAgent()
	w.awaitLiveness(actuals.Checked)
	timeWait := func(pod *corev1.Pod) time.Duration {
		start := time.Now()
		w.expect(0, "Enforced", n.asViewer("wait", "pod/"+pod.Name)...)
		return time.Since(start)
	}

	// A pod's times are cut to the second, so where in a second it starts matters.
	random := rand.New(rand.NewPCG(1, 0))
	samples := map[string][]time.Duration{}
	for i := range runs {
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
		pod := w.run(fmt.Sprint("web-", i), usual)
		pod.Status.ContainerStatuses[0].State.Running.StartedAt = metav1.Now()
		pod, err := plane.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(b.Context(), pod, metav1.UpdateOptions{})
		w.must(err)
		samples["new"] = append(samples["new"], timeWait(pod))
		samples["unresized"] = append(samples["unresized"], timeWait(pod))
		pod, err = w.node.Resize(b.Context(), pod, doubled)
		w.must(err)
		samples["resized"] = append(samples["resized"], timeWait(pod))
	}
	for kind, times := range samples {
		b.ReportMetric(percentile(times, 100), kind+"-max-ms")
	}
}
