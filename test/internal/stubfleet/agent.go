package stubfleet

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// servePortForward answers for a node's agent. It speaks only SPDY, so each call costs the plugin two connections.
func (f *Fleet) servePortForward(response http.ResponseWriter, request *http.Request, node int) {
	if _, err := httpstream.Handshake(request, response, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	connection := spdy.NewResponseUpgrader().UpgradeResponse(response, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			if f.Troubles[node] == Hangs {
				return
			}
			defer stream.Close()
			if stream.Headers().Get(corev1.StreamType) != corev1.StreamTypeData {
				return
			}
			if _, err := http.ReadRequest(bufio.NewReader(stream)); err == nil {
				body, _ := json.Marshal(f.report(node))
				_, _ = fmt.Fprintf(stream, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
			}
		}()
		return nil
	})
	if connection != nil {
		<-connection.CloseChan()
	}
}

// report has healthy pods, each of which uses 100m.
func (f *Fleet) report(node int) report.Report {
	resources := actuals.Resources{
		Requests: actuals.Values{CPU: actuals.Of[actuals.Millicores](50), Memory: actuals.Of(64 * actuals.Mebibyte)},
		Limits:   actuals.Values{CPU: actuals.Of[actuals.Millicores](500), Memory: actuals.Of(256 * actuals.Mebibyte)},
	}
	layers := report.Layers{Spec: resources, Allocated: resources, Status: resources, Runtime: resources, Kernel: resources, Actual: resources}
	now := time.Now()
	group := func(path string) *report.Cgroup {
		used := report.CPUReading{At: now, UsedMicroseconds: now.Sub(f.startedAt).Microseconds() / 10, HasPressure: true}
		return &report.Cgroup{Path: path, CPUWeight: "2", CPUMax: "50000 100000", MemoryMax: "268435456", Evidence: &report.Evidence{MemoryUsage: 1 << 20, CPU: used}}
	}
	whole := report.Report{Version: report.Version, Node: NodeName(node), ObservedAt: now, State: actuals.OK}
	for i := node * f.PodsPerNode; i < (node+1)*f.PodsPerNode; i++ {
		path := "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + string(uidOf(i)) + ".slice"
		whole.Pods = append(whole.Pods, report.Pod{
			Namespace: namespaceOf(i), Name: podName(i), UID: uidOf(i), Generation: 1, Enforced: true, Layers: layers, Cgroup: group(path),
			Containers: []report.Container{{
				Name: "app", Kind: report.App, Running: true, Checked: true, Layers: layers, Cgroup: group(path + "/cri-containerd-" + containerOf(i) + ".scope"),
			}},
		})
	}
	return whole
}
