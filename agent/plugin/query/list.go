package query

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/report"
)

// Cluster is what this package asks of a cluster.Selected.
type Cluster interface {
	fmt.Stringer
	EachPod(ctx context.Context, visit func(*corev1.Pod) error) (cluster.Listing, error)
	WatchPods(ctx context.Context, since cluster.Listing, changed func(cluster.PodChange) bool)
	Node(ctx context.Context, name string) (*corev1.Node, error)
	EachNode(ctx context.Context, selection cluster.NodeSelection, visit func(*corev1.Node) error) (string, error)
	Status(ctx context.Context) (*actuals.Status, error)
	Report(ctx context.Context, node string, pods ...types.UID) (*report.Report, error)
	Now() time.Time
}

// Sizes says whether a Pod has its Containers.
type Sizes bool

// The values of Sizes.
const (
	WithoutSizes Sizes = false
	WithSizes    Sizes = true
)

// List returns the verdict on each selected pod, from what the API server has.
func List(ctx context.Context, source Cluster, sizes Sizes) (Result, error) {
	pods := &podSet{source: source, sizes: sizes}
	if err := pods.read(ctx); err != nil {
		return Result{}, err
	}
	return ResultOf(pods.all()), nil
}

// Follow gives changed the verdict on the selected pods, and then each pod whose verdict changes, until ctx ends.
func Follow(ctx context.Context, source Cluster, sizes Sizes, first func(Result), changed func(Pod)) error {
	// The watch shows changes to the pods. That an agent has gone shows only when all is read again.
	const round = 30 * time.Second
	pods := &podSet{source: source, sizes: sizes}
	if err := pods.read(ctx); err != nil {
		return err
	}
	first(ResultOf(pods.all()))
	pods.changed = changed
	for {
		pods.follow(ctx, round, func() bool { return false })
		err := pods.read(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how following ends.
		}
		if err != nil {
			return err
		}
	}
}

// shortRound is how soon the pods are read again while one is too new for a verdict.
const shortRound = time.Second

// podSet is the verdicts on the selected pods, kept up to date.
type podSet struct {
	source Cluster
	sizes  Sizes
	// skips, changed and visit may be nil. changed learns of each new verdict, and visit of each Pod object that is read.
	skips   func(*corev1.Pod) bool
	changed func(Pod)
	visit   func(*corev1.Pod)

	listing cluster.Listing
	nodes   *nodeViews
	pods    map[types.UID]Pod
}

func (s *podSet) all() []Pod {
	all := make([]Pod, 0, len(s.pods))
	for _, pod := range s.pods {
		all = append(all, pod)
	}
	return all
}

// read replaces all that is known of the pods. If it fails, it changes nothing.
func (s *podSet) read(ctx context.Context) error {
	nodes := &nodeViews{source: s.source}
	pods := map[types.UID]Pod{}
	listing, err := s.source.EachPod(ctx, func(object *corev1.Pod) (err error) {
		if s.skips == nil || !s.skips(object) {
			pods[object.UID], err = s.judge(ctx, nodes, object)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, pod := range pods {
		s.announce(pod)
	}
	s.listing = listing
	s.nodes = nodes
	s.pods = pods
	return nil
}

func (s *podSet) judge(ctx context.Context, nodes *nodeViews, object *corev1.Pod) (Pod, error) {
	view, err := nodes.of(ctx, object.Spec.NodeName)
	if err != nil {
		return Pod{}, err
	}
	pod := judge(object, view, s.source.Now())
	if s.sizes == WithSizes {
		pod.Containers = containersOf(object)
	}
	if s.visit != nil {
		s.visit(object)
	}
	return pod, nil
}

func (s *podSet) announce(pod Pod) {
	before := s.pods[pod.UID]
	isNews := before.State != pod.State || before.Reason != pod.Reason || before.Generation != pod.Generation
	if isNews && s.changed != nil {
		s.changed(pod)
	}
}

// follow applies changes to the pods for one round. It returns early, with true, once isDone says so after a change.
func (s *podSet) follow(ctx context.Context, round time.Duration, isDone func() bool) (endedEarly bool) {
	for _, pod := range s.pods {
		if pod.isTooNew {
			round = min(round, shortRound)
		}
	}
	watching, cancel := context.WithTimeout(ctx, round)
	defer cancel()
	// If the watch fails, or the user may not watch, the read after each round still finds the changes.
	s.source.WatchPods(watching, s.listing, func(change cluster.PodChange) bool {
		if change.Gone || (s.skips != nil && s.skips(change.Pod)) {
			delete(s.pods, change.Pod.UID)
		} else if pod, err := s.judge(ctx, s.nodes, change.Pod); err == nil {
			s.announce(pod)
			s.pods[pod.UID] = pod
			if pod.isTooNew {
				// No further change need come for it to get its verdict.
				time.AfterFunc(shortRound, cancel)
			}
		}
		endedEarly = isDone()
		return !endedEarly
	})
	if !endedEarly {
		<-watching.Done()
	}
	return endedEarly
}
