package cadvisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
	"github.com/kube-actuary/actuary/cgroup"
)

var errNoRuntime = errors.New("kubelet does not serve them, and only the agent can ask the runtime")

// reader makes the readings of one node.
type reader struct {
	Checker
	request Request
	// config is nil until kubelet has been asked for it.
	config *observation.KubeletConfig
	// servedAt is as in Checked.
	servedAt time.Time
}

// podSource returns some pods of the node, and whether they are all that it has.
type podSource func(context.Context) (pods []*corev1.Pod, areAll bool, err error)

// read takes the cgroups first and the Pods after them, as the judge expects.
func (r *reader) read(ctx context.Context, source podSource) (*observation.Reading, error) {
	askedAt := r.Cluster.Now()
	served, err := r.metrics(ctx)
	if err != nil {
		return nil, err
	}
	r.servedAt = served.servedAt()
	pods, areAll, err := source(ctx)
	if err != nil {
		return nil, err
	}
	reading, err := served.reading(r.request.Node, pods, areAll, askedAt)
	if err != nil {
		return nil, err
	}
	if r.config == nil {
		r.config = r.readConfig(ctx)
	}
	reading.Kubelet = *r.config
	return reading, nil
}

func (r *reader) metrics(ctx context.Context) (metrics, error) {
	reply, err := r.Cluster.KubeletMetrics(ctx, r.request.Node.Name)
	if apierrors.IsNotFound(err) {
		return nil, failure(LacksSeries, "kubelet does not serve /metrics/cadvisor: %w", err)
	}
	if err != nil && len(r.request.Node.Status.Addresses) == 0 && ReasonOf(err) == Unreachable {
		return nil, &Failure{Reason: Unreachable, Err: fmt.Errorf("%w: %w", errNoAddress, err)}
	}
	if err != nil {
		return nil, fmt.Errorf("asking kubelet: %w", err)
	}
	defer reply.Close()
	return parseMetrics(reply)
}

// readConfig returns the zero configuration where kubelet hides it, as with enableDebuggingHandlers: false. The judge
// then leaves open whether a missing quota is a fault.
func (r *reader) readConfig(ctx context.Context) *observation.KubeletConfig {
	config, _ := r.Cluster.KubeletConfig(ctx, r.request.Node.Name)
	return &observation.KubeletConfig{SetsNoQuotas: !ptr.Deref(config.CPUCFSQuota, true), SharesAllCPUs: config.CPUManagerPolicy == "none"}
}

// listed is the podSource that makes no request.
func (r *reader) listed(context.Context) ([]*corev1.Pod, bool, error) {
	return r.request.Pods, false, nil
}

// list is the podSource that asks the API server. A user who may not list all namespaces gets those of the wanted pods.
func (r *reader) list(ctx context.Context) ([]*corev1.Pod, bool, error) {
	node := r.request.Node.Name
	pods, err := r.Cluster.PodsOn(ctx, node, corev1.NamespaceAll)
	if !apierrors.IsForbidden(err) || len(r.request.Pods) == 0 {
		return pods, true, err
	}
	namespaces := map[string]bool{}
	for _, pod := range r.request.Pods {
		namespaces[pod.Namespace] = true
	}
	for namespace := range namespaces {
		some, err := r.Cluster.PodsOn(ctx, node, namespace)
		if err != nil {
			return nil, false, err
		}
		pods = append(pods, some...)
	}
	return pods, false, nil
}

// reading joins the cgroups with some Pods. Unless those are all of the node's, a cgroup with no Pod is left out.
func (m metrics) reading(node *corev1.Node, pods []*corev1.Pod, areAll bool, askedAt time.Time) (*observation.Reading, error) {
	isOurs := map[string]bool{}
	pods = slices.Clone(pods)
	for i, pod := range pods {
		pods[i] = allowlist.Pod(pod)
		isOurs[kubelet.UID(pod)] = true
	}
	tree, err := m.tree(func(uid string) bool { return isOurs[uid] })
	if err != nil {
		return nil, err
	}
	found := len(tree.Pods)
	if !areAll {
		maps.DeleteFunc(tree.Pods, func(uid string, _ *cgroup.PodGroups) bool { return !isOurs[uid] })
	}
	node = allowlist.Node(node)
	// Swap is checked wherever the Node has some, and kubelet gives 0 both for no swap and for no limit.
	node.Status.NodeInfo.Swap = nil
	return &observation.Reading{
		NodeName: node.Name, At: askedAt, PageSize: m.pageSize(), Node: node, Cgroups: tree, NoticesWithin: noticesWithin,
		Pods: observation.GroupByPod(pods, tree.Pods, nil), IsFull: len(tree.Pods) == found,
		Errors: map[actuals.Layer]error{actuals.LayerRuntime: errNoRuntime},
	}, nil
}
