package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// BenchmarkWatchdog runs the real program against a stub of 5,000 nodes, each with 30 pods whose condition is True.
func BenchmarkWatchdog(b *testing.B) {
	b.Run("AllIsWell", func(b *testing.B) { benchmarkWatchdog(b, corev1.ConditionTrue, 130*time.Second) })
	b.Run("EveryAgentIsDown", func(b *testing.B) { benchmarkWatchdog(b, corev1.ConditionFalse, 40*time.Second) })
}

func benchmarkWatchdog(b *testing.B, agentsReady corev1.ConditionStatus, period time.Duration) {
	w := newSerialWorld(b)
	stub := &watchedCluster{agentsReady: agentsReady}
	server := httptest.NewTLSServer(stub)
	defer server.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	kubeconfig := controlplane.Kubeconfig(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}, "")
	w.must(os.WriteFile(w.kubeconfig, []byte(kubeconfig), 0o600))
	w.env = []string{"GOMAXPROCS=1"}
	watchdog, err := process.Start(w.command("watchdog", "--grace=1s", w.serving()), filepath.Join(b.TempDir(), "watchdog.log"))
	w.must(err)
	defer watchdog.Stop()
	w.awaitPage("/readyz", "200 ok")

	start := time.Now()
	b.ReportMetric(watchdog.PID().Millicores(func() { time.Sleep(period) }), "millicores")
	b.ReportMetric(watchdog.PID().MiB("VmHWM"), "peak-MiB")
	stub.mu.Lock()
	defer stub.mu.Unlock()
	writes := slices.DeleteFunc(stub.writes, start.After)
	busiest := 0
	for i, at := range writes {
		end, _ := slices.BinarySearchFunc(writes, at.Add(time.Second), time.Time.Compare)
		busiest = max(busiest, end-i)
	}
	b.ReportMetric(float64(len(writes))/period.Minutes(), "writes/minute")
	b.ReportMetric(float64(busiest), "writes/busiest-second")
}

// watchedCluster answers in JSON, which costs the watchdog more than a real server's protobuf.
type watchedCluster struct {
	agentsReady corev1.ConditionStatus

	mu     sync.Mutex
	writes []time.Time
}

func (c *watchedCluster) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	response.Header().Set("Content-Type", runtime.ContentTypeJSON)
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	position := metav1.ListMeta{ResourceVersion: "1"}
	if limit > 0 && from+limit < largeNodes {
		position.Continue = strconv.Itoa(from + limit)
	}
	pods := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: position}
	var answer runtime.Object = pods
	switch {
	case query.Has("watch"):
		_ = http.NewResponseController(response).Flush()
		<-request.Context().Done()
		return
	case request.Method == http.MethodPatch:
		c.mu.Lock()
		c.writes = append(c.writes, time.Now())
		c.mu.Unlock()
		_, _ = fmt.Fprint(response, "{}")
		return
	case strings.HasSuffix(request.URL.Path, "/configmaps"):
		answer = &corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: make([]corev1.ConfigMap, 1)}
	case strings.HasSuffix(request.URL.Path, "/nodes"):
		nodes := &corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}, ListMeta: position}
		for i := from; i < min(from+limit, largeNodes); i++ {
			nodes.Items = append(nodes.Items, withImages(largeNode(i)))
		}
		answer = nodes
	case query.Has("labelSelector"):
		for i := from; i < min(from+limit, largeNodes); i++ {
			agent := largePod(i * podsPerNode)
			agent.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: c.agentsReady}}
			pods.Items = append(pods.Items, agent)
		}
	default:
		for i := range podsPerNode {
			pod := largePod(i)
			pod.Status.Conditions = []corev1.PodCondition{{Type: actuals.EnforcedCondition, Status: corev1.ConditionTrue}}
			pods.Items = append(pods.Items, pod)
		}
	}
	_ = json.NewEncoder(response).Encode(answer)
}

// withImages adds the 50 images that kubelet reports at most, which are most of a real Node's status.
func withImages(node corev1.Node) corev1.Node {
	node.Status.Images = nil
	for i := range 50 {
		name := fmt.Sprint("registry.example/team/service-", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("0", 64), name + ":1.2.3"}})
	}
	return node
}
