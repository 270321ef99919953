// Package stubfleet stands in for the API server, the kubelets and the agents of a large cluster, as the real ones would
// need more than a small machine has. Its objects and replies have their real size.
package stubfleet

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// Trouble is what is wrong with a node.
type Trouble int

// The troubles.
const (
	// WrongLimit gives the node's first container 64Mi in kubelet's metrics.
	WrongLimit Trouble = iota + 1
	// Hangs has the node's kubelet and its agent give no answer.
	Hangs
	Refuses
	Windows
)

// Fleet is a cluster whose pods all belong to Deployments. Set its fields and call Start.
type Fleet struct {
	Nodes, PodsPerNode int
	HasAgents          bool
	// IsTenant refuses all but the pods, the Deployments and the metrics API.
	IsTenant bool
	// Troubles is by the number of the node.
	Troubles map[int]Trouble

	reply     []replyPart
	startedAt time.Time
	mu        sync.Mutex
	counts    Counts
	inFlight  int
}

// Counts is what the fleet has been asked.
type Counts struct {
	// ToNodes counts the calls to kubelets and agents, and Others the rest. Lists counts the pages among those.
	ToNodes, Others, Lists int
	// MostInFlight leaves out watches and port-forwards.
	MostInFlight int
	MetricsBytes int
}

// Start serves the fleet on loopback until stop is called.
func (f *Fleet) Start() (config *rest.Config, stop func(), err error) {
	f.startedAt = time.Now()
	if f.reply, err = readReply(); err != nil {
		return nil, nil, err
	}
	server := httptest.NewUnstartedServer(f.routes())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	stop = func() {
		server.CloseClientConnections()
		server.Close()
	}
	return &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}, stop, nil
}

// Counts returns what has been asked so far.
func (f *Fleet) Counts() (now Counts) {
	f.count(func(counts *Counts) { now = *counts })
	return now
}

func (f *Fleet) count(change func(*Counts)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.counts)
}

func (f *Fleet) routes() http.Handler {
	routes := http.NewServeMux()
	for path, text := range map[string]string{
		"/api":          `{"versions": ["v1"]}`,
		"/apis":         `{"groups": [{"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]}]}`,
		"/api/v1":       `{"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod", "namespaced": true}, {"name": "nodes", "kind": "Node"}]}`,
		"/apis/apps/v1": `{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment", "namespaced": true}]}`,

		"/api/v1/nodes/{node}/proxy/configz":                     `{"kubeletconfig": {"cpuCFSQuota": true, "cpuManagerPolicy": "none"}}`,
		"/apis/authorization.k8s.io/v1/selfsubjectaccessreviews": fmt.Sprintf(`{"status": {"allowed": %t}}`, !f.IsTenant),
	} {
		routes.HandleFunc(path, func(response http.ResponseWriter, _ *http.Request) { writeJSON(response, json.RawMessage(text)) })
	}
	routes.HandleFunc("/api/v1/pods", f.servePods)
	routes.HandleFunc("/api/v1/namespaces/actuary/pods", f.servePods)
	routes.HandleFunc("/api/v1/nodes", f.serveNodes)
	routes.HandleFunc("/api/v1/nodes/{node}", func(response http.ResponseWriter, request *http.Request) {
		writeProtobuf(response, new(f.node(numberIn(request.PathValue("node")))))
	})
	routes.HandleFunc("/apis/apps/v1/deployments", func(response http.ResponseWriter, request *http.Request) {
		list := appsv1.DeploymentList{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DeploymentList"}}
		list.Items, list.ListMeta = page(request, 0, (f.Nodes*f.PodsPerNode+replicas-1)/replicas, deployment)
		writeJSON(response, list)
	})
	routes.HandleFunc("/apis/apps/v1/namespaces/{namespace}/deployments/{name}", func(response http.ResponseWriter, request *http.Request) {
		writeJSON(response, deployment(numberIn(request.PathValue("name"))))
	})
	routes.HandleFunc("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods", servePodMetrics)
	routes.HandleFunc("/api/v1/namespaces/actuary/pods/{node}/portforward", func(response http.ResponseWriter, request *http.Request) {
		f.servePortForward(response, request, numberIn(request.PathValue("node")))
	})
	routes.HandleFunc("/api/v1/nodes/{node}/proxy/metrics/cadvisor", func(response http.ResponseWriter, request *http.Request) {
		switch node := numberIn(request.PathValue("node")); f.Troubles[node] {
		case Hangs:
			<-request.Context().Done()
		case Refuses:
			http.Error(response, "Forbidden (user=kube-apiserver-kubelet-client, verb=get, resource=nodes)", http.StatusForbidden)
		default:
			f.serveMetrics(response, node)
		}
	})
	return f.counting(routes)
}

func (f *Fleet) counting(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		path := request.URL.Path
		isPortForward := strings.HasSuffix(path, "/portforward")
		// A request that the client has given up is no longer in its count, and may still be in ours.
		isInFlight := !isPortForward && !request.URL.Query().Has("watch") && !f.hangs(path)
		f.count(func(counts *Counts) {
			switch {
			case isPortForward || strings.Contains(path, "/proxy/"):
				counts.ToNodes++
			case request.URL.Query().Has("limit"):
				counts.Lists++
				fallthrough
			default:
				counts.Others++
			}
			if isInFlight {
				f.inFlight++
				counts.MostInFlight = max(counts.MostInFlight, f.inFlight)
			}
		})
		if isInFlight {
			defer f.count(func(*Counts) { f.inFlight-- })
		}
		if f.IsTenant && (strings.HasPrefix(path, "/api/v1/nodes") || strings.HasPrefix(path, "/api/v1/namespaces/actuary")) {
			http.Error(response, "forbidden", http.StatusForbidden)
			return
		}
		next.ServeHTTP(response, request)
	})
}

func (f *Fleet) hangs(path string) bool {
	node, isScrape := strings.CutSuffix(path, "/proxy/metrics/cadvisor")
	return isScrape && f.Troubles[numberIn(node)] == Hangs
}

func (f *Fleet) servePods(response http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	if query.Has("watch") {
		response.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(response).Flush()
		<-request.Context().Done()
		return
	}
	first, end := 0, f.Nodes
	if query.Has("fieldSelector") {
		first = numberIn(query.Get("fieldSelector"))
		end = first + 1
	}
	list := &corev1.PodList{}
	if !query.Has("labelSelector") {
		list.Items, list.ListMeta = page(request, first*f.PodsPerNode, end*f.PodsPerNode, f.pod)
	} else if f.HasAgents {
		list.Items, list.ListMeta = page(request, first, end, f.agentPod)
	}
	writeProtobuf(response, list)
}

func (f *Fleet) serveNodes(response http.ResponseWriter, request *http.Request) {
	if !strings.Contains(request.Header.Get("Accept"), "PartialObjectMetadata") {
		list := &corev1.NodeList{}
		list.Items, list.ListMeta = page(request, 0, f.Nodes, f.node)
		writeProtobuf(response, list)
		return
	}
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}
	list.Items, list.ListMeta = page(request, 0, f.Nodes, func(i int) metav1.PartialObjectMetadata {
		return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: NodeName(i)}}
	})
	writeJSON(response, list)
}

// servePodMetrics has only the first pod, in the form of metrics-server.
func servePodMetrics(response http.ResponseWriter, _ *http.Request) {
	writeJSON(response, json.RawMessage(fmt.Sprintf(`{"kind": "PodMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "metadata": {}, "items": [
		{"metadata": {"namespace": %q, "name": %q}, "window": "15s", "containers": [{"name": "app", "usage": {"cpu": "122900000n", "memory": "131072Ki"}}]}]}`,
		namespaceOf(0), podName(0))))
}

// numberIn returns the number that a name ends with.
func numberIn(name string) int {
	number, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return number
}

// page returns the part of a list that a request asks for.
func page[T any](request *http.Request, first, end int, item func(int) T) ([]T, metav1.ListMeta) {
	query := request.URL.Query()
	position := metav1.ListMeta{ResourceVersion: "1"}
	if next, err := strconv.Atoi(query.Get("continue")); err == nil {
		first = next
	}
	if limit, err := strconv.Atoi(query.Get("limit")); err == nil && first+limit < end {
		end = first + limit
		position.Continue = strconv.Itoa(end)
	}
	var items []T
	for i := first; i < end; i++ {
		items = append(items, item(i))
	}
	return items, position
}

func writeJSON[T any](response http.ResponseWriter, value T) {
	response.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_ = json.NewEncoder(response).Encode(value)
}

func writeProtobuf(response http.ResponseWriter, object runtime.Object) {
	response.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_ = scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion).Encode(object, response)
}
