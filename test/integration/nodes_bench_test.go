package integration

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// fullAnnotation returns an annotation that lists as many pods as fit in its 8 KiB.
func fullAnnotation() string {
	const largest = 8 << 10
	size := actuals.Values{CPU: actuals.Of[actuals.Millicores](500), Memory: actuals.Of[actuals.Bytes](128 * mi)}
	resources := actuals.Resources{Requests: size, Limits: size}
	pod := actuals.Pod{
		UID: "8e5e3228-c4a6-4489-9194-e15f47b00a2d", Namespace: "shop", Name: "web-5d9c7b6f8-x2x9q", Severity: actuals.Critical,
		Reasons: []actuals.Reason{actuals.KernelMismatch}, Allocated: resources, Actual: resources,
		Containers: []actuals.Container{{Name: "app", Allocated: resources, Actual: resources}},
	}
	published := actuals.Actuals{Version: actuals.Version, State: actuals.Drift, Severity: actuals.Critical, ValidUntil: time.Now().Add(time.Hour)}
	for len(asJSON(published))+len(asJSON(pod)) < largest {
		published.Pods = append(published.Pods, pod)
	}
	return asJSON(published)
}

// BenchmarkNodesCommand measures the peak memory of `actuary nodes` on 5,000 nodes whose annotations are all full.
func BenchmarkNodesCommand(b *testing.B) {
	const count = 5000
	const targetMiB = 200
	const selector = "benchmark=nodes"
	w := newSerialWorld(b)
	nodes := plane.Client.CoreV1().Nodes()
	annotations := map[string]string{actuals.ActualsKey: fullAnnotation()}
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range count {
		creating.Go(func() error {
			meta := metav1.ObjectMeta{Name: fmt.Sprint("listed-", i), Labels: map[string]string{"benchmark": "nodes"}, Annotations: annotations}
			_, err := nodes.Create(b.Context(), &corev1.Node{ObjectMeta: meta}, metav1.CreateOptions{})
			return err
		})
	}
	w.must(creating.Wait())
	defer func() {
		w.must(nodes.DeleteCollection(b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector}))
	}()

	for _, format := range []string{"table", "json", "yaml"} {
		file, err := os.CreateTemp(b.TempDir(), format)
		w.must(err)
		cmd := w.command("nodes", "--kubeconfig", plane.Kubeconfig, "-l", selector, "-o", format)
		cmd.Stdout = file
		w.must(cmd.Run())
		w.must(file.Close())
		if listed := countLines(w, file.Name(), "listed-"); listed != count {
			b.Errorf("-o %s lists %d nodes", format, listed)
		}
		usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
		peak := float64(usage.Maxrss) / 1024
		b.ReportMetric(peak, format+"-MiB")
		if peak > targetMiB {
			b.Errorf("-o %s takes %.0f MiB", format, peak)
		}
	}
}

// countLines streams the file: a child's peak memory starts at that of this process.
func countLines(w *world, name, text string) (count int) {
	file, err := os.Open(name)
	w.must(err)
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			count++
		}
	}
	return count
}
