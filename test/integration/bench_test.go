package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

// BenchmarkFootprint measures what the chart's requests and limits are set from: the release binary on a node
// of 110 pods and 250 containers, after a resize of every pod.
func BenchmarkFootprint(b *testing.B) {
	w := newSerialWorld(b)
	program = filepath.Join(b.TempDir(), "actuary")
	w.must(tools.Build(b.Context(), "cmd/actuary", program))
	var pods []*corev1.Pod
	for i := range 109 {
		pods = append(pods, w.run(fmt.Sprint("web-", i), usual, controlled, func(pod *corev1.Pod) {
			pod.Annotations["example.com/config"] = strings.Repeat("x", 4<<10)
			pod.Spec.Containers = append(pod.Spec.Containers, fixture.Container("log", usual))
			if i < 31 {
				pod.Spec.Containers = append(pod.Spec.Containers, fixture.Container("proxy", usual))
			}
		}))
	}
	agent := w.startAgent(w.listen("--interval=10s", "--state-dir", b.TempDir())...)
	w.awaitState(actuals.OK)
	for _, pod := range pods {
		_, err := w.node.Resize(b.Context(), pod, "200m/900m 64Mi/256Mi")
		w.must(err)
		time.Sleep(100 * time.Millisecond)
	}
	w.awaitPage("/metrics", "actuary_checked_containers 250")

	cpuBefore := cpuTime(agent.PID())
	for b.Loop() {
		time.Sleep(time.Minute)
	}
	b.ReportMetric(1000*float64(cpuTime(agent.PID())-cpuBefore)/float64(b.Elapsed()), "idle-millicores")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.PID()))
	w.must(err)
	for field, unit := range map[string]string{"VmHWM": "peak-resident-MiB", "RssAnon": "anonymous-MiB"} {
		kiB, _ := strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(string(status))[1], 64)
		b.ReportMetric(kiB/1024, unit)
	}
}

// cpuTime sums the time that a process's threads have run.
func cpuTime(pid int) time.Duration {
	var total time.Duration
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range files {
		var ran time.Duration
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	return total
}
