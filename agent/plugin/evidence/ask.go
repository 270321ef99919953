package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/agent/plugin/cadvisor"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// mostNodesAtOnce bounds the memory of the checks that are under way. It is above cluster.MostAtOnce, as a check that
	// waits for its second reading makes no request.
	mostNodesAtOnce = 48
	// mostPodLists is how many nodes have their pods listed again, even if the selected ones agree with the kernel.
	mostPodLists = 16
)

// question says what is asked of a node.
type question struct {
	// isWhole wants the node's other pods in the report too.
	isWhole bool
	// agentsOnly asks no kubelet, and kubeletsOnly no agent.
	agentsOnly, kubeletsOnly bool
	// trustsPods is as in cadvisor.Request.
	trustsPods bool
}

// AskNodes adds to each pod's evidence a reading of its node, from the best source that the node has. It returns why some
// gave none.
func (g *Gatherer) AskNodes(ctx context.Context, pods []*verdict.Evidence) error {
	return g.askAbout(ctx, pods, question{})
}

// AskWholeNodes is AskNodes where each report also has the node's other pods.
func (g *Gatherer) AskWholeNodes(ctx context.Context, pods []*verdict.Evidence) error {
	return g.askAbout(ctx, pods, question{isWhole: true})
}

// AskAgents is AskNodes with no source but the agents.
func (g *Gatherer) AskAgents(ctx context.Context, pods []*verdict.Evidence) error {
	return g.askAbout(ctx, pods, question{agentsOnly: true})
}

func (g *Gatherer) askAbout(ctx context.Context, pods []*verdict.Evidence, q question) error {
	byNode := map[string][]*verdict.Evidence{}
	for _, known := range pods {
		byNode[known.Pod.Spec.NodeName] = append(byNode[known.Pod.Spec.NodeName], known)
	}
	nodes := slices.Sorted(maps.Keys(byNode))
	g.findRoutes(ctx, nodes, !q.agentsOnly)
	return g.forEachNode(nodes, func(node string) (bool, error) { return g.ask(ctx, node, byNode[node], q) })
}

// AskEach is AskNodes for more pods than their evidence has room for. It gives visit that of one node's pods, and keeps
// none. visit is called for several nodes at a time.
func (g *Gatherer) AskEach(ctx context.Context, pods *Pods, visit func([]*verdict.Evidence)) (askErr, err error) {
	return g.askEach(ctx, pods, question{}, visit)
}

// AskKubelets is AskEach for only the nodes whose source is kubelet.
func (g *Gatherer) AskKubelets(ctx context.Context, pods *Pods, visit func([]*verdict.Evidence)) error {
	// Why a kubelet gave no reading is in its pods' evidence.
	_, err := g.askEach(ctx, pods, question{kubeletsOnly: true}, visit)
	return err
}

func (g *Gatherer) askEach(ctx context.Context, pods *Pods, q question, visit func([]*verdict.Evidence)) (askErr, err error) {
	nodes := pods.Nodes()
	statuses := map[string]verdict.NodeStatus{}
	for _, node := range nodes {
		if statuses[node], err = g.nodes.of(ctx, node); err != nil {
			return nil, err
		}
	}
	g.findRoutes(ctx, nodes, true)
	if q.kubeletsOnly {
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return !g.UsesKubelet(node) })
	}
	q.trustsPods = len(nodes) > mostPodLists
	askErr = g.forEachNode(nodes, func(node string) (bool, error) {
		objects, err := pods.on(node)
		own := make([]*verdict.Evidence, len(objects))
		for i, pod := range objects {
			own[i] = &verdict.Evidence{Pod: pod, Node: statuses[node], Now: g.source.Now()}
		}
		throughKubelet, askErr := g.ask(ctx, node, own, q)
		visit(own)
		return throughKubelet, cmp.Or(err, askErr)
	})
	return askErr, ctx.Err()
}

// forEachNode calls ask for several nodes at a time. It returns one of its errors, as most have the same cause.
func (g *Gatherer) forEachNode(nodes []string, ask func(node string) (throughKubelet bool, err error)) error {
	progress := cluster.Progress{Total: len(nodes)}
	g.show(progress)
	var showing sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(mostNodesAtOnce)
	for _, node := range nodes {
		asking.Go(func() error {
			g.turns <- struct{}{}
			throughKubelet, err := ask(node)
			<-g.turns
			showing.Lock()
			defer showing.Unlock()
			progress.Done++
			progress.ThroughKubelet = throughKubelet
			g.show(progress)
			return err
		})
	}
	return asking.Wait()
}

func (g *Gatherer) show(progress cluster.Progress) {
	if show := g.source.Asking().Progress; show != nil {
		show(progress)
	}
}

// ask gives some pods the reading of their node.
func (g *Gatherer) ask(ctx context.Context, node string, pods []*verdict.Evidence, q question) (throughKubelet bool, err error) {
	if node == "" {
		return false, nil
	}
	objects := make([]*corev1.Pod, len(pods))
	for i, known := range pods {
		objects[i] = known.Pod
	}
	reading, err := g.read(ctx, node, objects, q)
	for _, known := range pods {
		known.Reading = reading
	}
	return reading.Source == verdict.FromKubelet && err == nil, err
}

// Report returns the report on a whole node, from the best source that it has.
func (g *Gatherer) Report(ctx context.Context, node string) (whole *report.Report, err error) {
	nodes := []string{node}
	g.findRoutes(ctx, nodes, true)
	err = g.forEachNode(nodes, func(node string) (bool, error) {
		reading, err := g.read(ctx, node, nil, question{isWhole: true})
		whole = reading.Report
		return whole != nil && reading.Source == verdict.FromKubelet, err
	})
	return whole, err
}

func (g *Gatherer) read(ctx context.Context, node string, pods []*corev1.Pod, q question) (verdict.Reading, error) {
	way := g.routes[node]
	if way.isKubelet && !q.agentsOnly {
		return g.readKubelet(ctx, node, cadvisor.Request{Pods: pods, TrustsPods: q.trustsPods})
	}
	var uids []types.UID
	if !q.isWhole {
		for _, pod := range pods {
			uids = append(uids, pod.UID)
		}
	}
	reading := verdict.Reading{Source: verdict.FromAgent}
	err := way.agentErr
	if err == nil {
		reading.Report, err = g.source.Report(ctx, node, uids...)
	}
	if errors.Is(err, cluster.ErrNoAgent) {
		reading.NoAgent = err
	} else if !errors.Is(err, cluster.ErrMayNotConsult) {
		reading.Failure = err
	}
	return reading, err
}

func (g *Gatherer) readKubelet(ctx context.Context, node string, request cadvisor.Request) (verdict.Reading, error) {
	reading := verdict.Reading{Source: verdict.FromKubelet}
	agentErr := g.routes[node].agentErr
	if errors.Is(agentErr, cluster.ErrNoAgent) {
		reading.NoAgent = agentErr
	}
	checked, err := g.checkKubelet(ctx, node, request)
	if err == nil {
		reading.Report = checked.Report()
		return reading, nil
	}
	isChosen := g.source.Asking().Source == cluster.KubeletSource
	reading.Kubelet = verdict.KubeletFailure{Reason: cadvisor.ReasonOf(err), Message: err.Error(), WasChosen: isChosen}
	if reading.NoAgent != nil {
		err = fmt.Errorf("%w. Nor can the node be checked through kubelet: %w", reading.NoAgent, err)
	} else {
		err = fmt.Errorf("node %s: %w", node, err)
	}
	if isChosen || !cadvisor.IsLasting(err) {
		reading.Failure = err
	}
	return reading, err
}

// checkKubelet completes the request with the Node.
func (g *Gatherer) checkKubelet(ctx context.Context, node string, request cadvisor.Request) (cadvisor.Checked, error) {
	way := g.routes[node]
	if way.node == nil {
		object, err := g.source.Node(ctx, node)
		if err != nil {
			return cadvisor.Checked{}, err
		}
		way.node = object
	}
	request.Node = way.node
	return cadvisor.Checker{Cluster: g.source, Pause: g.pause}.Check(ctx, request)
}

// pause lets another node have the turn meanwhile.
func (g *Gatherer) pause(ctx context.Context, length time.Duration) error {
	<-g.turns
	defer func() { g.turns <- struct{}{} }()
	return sleep(ctx, length)
}

func sleep(ctx context.Context, length time.Duration) error {
	return wait.PollUntilContextCancel(ctx, length, false, func(context.Context) (bool, error) { return true, nil })
}
