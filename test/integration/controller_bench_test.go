package integration

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const (
	largeNodes    = 5000
	podsPerNode   = 30
	shrunkPerNode = 16
	largeWorkload = 25
)

// BenchmarkController runs the real program against 5,000 nodes and 150,000 pods. A stub lists them, as etcd and the API
// server would need more than a small machine has. It is the worst case: every node is held, and none can be released, as
// the last of its pods to be placed fits nowhere.
func BenchmarkController(b *testing.B) {
	w := newSerialWorld(b)
	server := httptest.NewTLSServer(http.HandlerFunc(serveLargeCluster))
	defer server.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	kubeconfig := controlplane.Kubeconfig(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}, "")
	w.must(os.WriteFile(w.kubeconfig, []byte(kubeconfig), 0o600))
	cmd := w.command("controller", "--dry-run", "--interval=2s", placeholderImage, w.serving())
	cmd.Env = append(cmd.Env, "GOMAXPROCS=2")
	controller, err := process.Start(cmd, filepath.Join(b.TempDir(), "controller.log"))
	w.must(err)
	defer controller.Stop()

	metric := func(name string) float64 {
		match := regexp.MustCompile(`\nactuary_controller_` + regexp.QuoteMeta(name) + ` (.*)`).FindStringSubmatch(w.get("/metrics", ""))
		if match == nil {
			return 0
		}
		value, _ := strconv.ParseFloat(match[1], 64)
		return value
	}
	awaitDecisions := func(count float64) {
		w.must(wait.For(b.Context(), 15*time.Minute, "decisions", func(context.Context) error {
			if metric("decision_duration_seconds_count") < count {
				return errors.Join(controller.Alive(), errors.New(controller.Log()))
			}
			return nil
		}))
	}
	awaitDecisions(1)
	first := metric("decision_duration_seconds_count")
	cpuBefore := controller.PID().CPUTime()
	awaitDecisions(first + 40)
	count := metric("decision_duration_seconds_count")
	b.ReportMetric(milliseconds(controller.PID().CPUTime()-cpuBefore)/(count-first), "CPU-ms/decision")
	b.ReportMetric(1000*metric("decision_duration_seconds_sum")/count, "ms/decision")
	b.ReportMetric(count-metric(`decision_duration_seconds_bucket{le="1"}`), "decisions-over-1s")
	b.ReportMetric(metric(`held_nodes{reason="NoRoom"}`), "nodes-judged")
	b.ReportMetric(controller.PID().MiB("VmHWM"), "peak-MiB")
}

func serveLargeCluster(response http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	response.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	if query.Has("watch") {
		_ = http.NewResponseController(response).Flush()
		<-request.Context().Done()
		return
	}
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	position := func(total int) metav1.ListMeta {
		if from+limit >= total {
			return metav1.ListMeta{ResourceVersion: "1"}
		}
		return metav1.ListMeta{ResourceVersion: "1", Continue: strconv.Itoa(from + limit)}
	}
	var answer runtime.Object
	version := corev1.SchemeGroupVersion
	switch {
	case strings.HasSuffix(request.URL.Path, "/events"):
		answer = &corev1.Event{}
	case strings.HasSuffix(request.URL.Path, "/poddisruptionbudgets"):
		answer = largeBudgets()
		version = policyv1.SchemeGroupVersion
	case query.Has("labelSelector"):
		answer = &corev1.PodList{ListMeta: position(0)}
	case strings.HasSuffix(request.URL.Path, "/nodes"):
		list := &corev1.NodeList{ListMeta: position(largeNodes)}
		for i := from; i < min(from+limit, largeNodes); i++ {
			list.Items = append(list.Items, largeNode(i))
		}
		answer = list
	default:
		list := &corev1.PodList{ListMeta: position(largeNodes * podsPerNode)}
		for i := from; i < min(from+limit, largeNodes*podsPerNode); i++ {
			list.Items = append(list.Items, largePod(i))
		}
		answer = list
	}
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), version)
	_ = encoder.Encode(answer, response)
}

// largeBudgets has five for each namespace that allow no eviction. They select no pod, so each must be tried on all.
func largeBudgets() *policyv1.PodDisruptionBudgetList {
	list := &policyv1.PodDisruptionBudgetList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
	for i := range 1000 {
		list.Items = append(list.Items, policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i%200), Name: fmt.Sprint(i)},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": fmt.Sprint(i)}}},
		})
	}
	return list
}

func largeUID(i int) types.UID { return types.UID(fmt.Sprintf("%08x-c4a6-4489-9194-e15f47b00a2d", i)) }

// largeNode has 25 labels, and an annotation that is nearly full.
func largeNode(i int) corev1.Node {
	name := fmt.Sprintf("ip-10-0-%d.eu-west-1.compute.internal", i)
	figures := actuals.Actuals{Version: 1, State: actuals.OK, ValidUntil: time.Now().Add(time.Hour), Hold: &actuals.Hold{}, Generations: map[string]int64{}}
	for slot := range shrunkPerNode {
		pod := largePod(i*podsPerNode + slot)
		figures.Generations[string(pod.UID[:8])] = pod.Generation
		figures.Pods = append(figures.Pods, actuals.Pod{
			UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name, Reasons: []actuals.Reason{actuals.Shrunk}, Replacement: actuals.Amounts{CPU: 2000},
		})
	}
	labels := map[string]string{corev1.LabelHostname: name, "pool": fmt.Sprint(i % 50)}
	for label := range 23 {
		labels[fmt.Sprint("node.example.com/property-", label)] = "some-usual-value"
	}
	allocatable := fixture.Size("16/ 64Gi/").Requirements().Requests
	allocatable[corev1.ResourcePods] = resource.MustParse("110")
	allocatable[corev1.ResourceEphemeralStorage] = resource.MustParse("100Gi")
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: largeUID(i), Labels: labels, Annotations: map[string]string{actuals.ActualsKey: asJSON(figures)}},
		Status:     corev1.NodeStatus{Allocatable: allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// largePod is one of a workload of 25, each of which has labels of its own, a node selector and 3 KB of environment.
func largePod(i int) corev1.Pod {
	node := i / podsPerNode
	slot := i % podsPerNode
	workload := node/largeWorkload*podsPerNode + slot
	owner := fmt.Sprintf("service-%d-7c9f8d6b5d", workload)
	pod := fixture.Pod(fmt.Sprint(owner, "-", node), "250m/4 1Gi/2Gi")
	pod.Namespace = fmt.Sprint("team-", workload%200)
	pod.UID = largeUID(i)
	pod.Generation = 1
	pod.Labels = map[string]string{"app.kubernetes.io/name": owner, "app.kubernetes.io/instance": pod.Name, "pod-template-hash": "7c9f8d6b5d"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: largeUID(workload), Controller: new(true)}}
	pod.Spec.NodeName = fmt.Sprintf("ip-10-0-%d.eu-west-1.compute.internal", node)
	pod.Spec.NodeSelector = map[string]string{"pool": fmt.Sprint(workload % 50)}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: owner, Operator: corev1.TolerationOpExists}}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "CONFIG", Value: strings.Repeat("x", 3000)}}
	pod.Spec.Containers[0].Resources.Requests[corev1.ResourceEphemeralStorage] = resource.MustParse("1Gi")
	switch {
	case slot < shrunkPerNode:
		pod.Generation = 2
	case slot == podsPerNode-1:
		pod.Spec.NodeSelector["pool"] = "none"
	}
	return *pod
}
