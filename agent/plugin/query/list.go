// Package query has the commands that only read: it gathers evidence on the selected pods, and asks for their verdicts.
//
// It needs only the right to read those pods. It also uses the Nodes' annotations and the agents' reports, where the
// user has the rights for them.
package query

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
)

// Cluster is what this package asks of a cluster.Selected.
type Cluster interface {
	fmt.Stringer
	EachPod(ctx context.Context, visit func(*corev1.Pod) error) (cluster.Listing, error)
	WatchPods(ctx context.Context, since cluster.Listing, changed func(cluster.PodChange) bool)
	EachKill(ctx context.Context, namespace string, visit func(report.Finding)) error
	evidence.Cluster
}

// Sizes says whether a result has its Containers.
type Sizes bool

// The values of Sizes.
const (
	WithoutSizes Sizes = false
	WithSizes    Sizes = true
)

// List returns the verdict on each selected pod, from what the API server has, and from the kubelets of the nodes
// that have no agent.
func List(ctx context.Context, source Cluster, sizes Sizes) (verdict.Result, error) {
	pods := &podSet{source: source, sizes: sizes, asksKubelets: true}
	if err := pods.read(ctx); err != nil {
		return verdict.Result{}, err
	}
	return verdict.ResultOf(pods.all()), nil
}

// Follow gives changed the verdict on the selected pods, and then each pod whose verdict changes, until ctx ends.
func Follow(ctx context.Context, source Cluster, sizes Sizes, first func(verdict.Result), changed func(verdict.PodResult)) error {
	// The watch shows changes to the pods. That an agent has gone shows only when all is read again.
	const round = 30 * time.Second
	pods := &podSet{source: source, sizes: sizes, asksKubelets: true}
	if err := pods.read(ctx); err != nil {
		return err
	}
	first(verdict.ResultOf(pods.all()))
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
	// skips and changed may be nil. changed learns of each new verdict.
	skips   func(*corev1.Pod) bool
	changed func(verdict.PodResult)
	// keepsOpen keeps the evidence on the pods that have no answer, so that their nodes can be asked.
	keepsOpen bool
	// asksKubelets has each read check the nodes that have no agent.
	asksKubelets bool

	listing  cluster.Listing
	gatherer *evidence.Gatherer
	pods     map[types.UID]judged
}

// judged is a pod's verdict. open is the evidence for it, where that is kept.
type judged struct {
	verdict.PodResult
	open *verdict.Evidence
	// mayUseKubelet says that nothing shows an agent to be watching the pod's node.
	mayUseKubelet bool
}

func (s *podSet) all() []verdict.PodResult {
	all := make([]verdict.PodResult, 0, len(s.pods))
	for _, pod := range s.pods {
		all = append(all, pod.PodResult)
	}
	return all
}

// read replaces all that is known of the pods. If it fails, it changes nothing.
func (s *podSet) read(ctx context.Context) error {
	gatherer := evidence.NewGatherer(s.source)
	pods := map[types.UID]judged{}
	var unwatched evidence.Pods
	listing, err := s.source.EachPod(ctx, func(object *corev1.Pod) (err error) {
		if s.skips != nil && s.skips(object) {
			return nil
		}
		if pods[object.UID], err = s.judge(ctx, gatherer, object); pods[object.UID].mayUseKubelet {
			return unwatched.Put(object)
		}
		return err
	})
	if err == nil {
		err = askKubelets(ctx, gatherer, &unwatched, pods)
	}
	if err != nil {
		return err
	}
	for _, pod := range pods {
		s.announce(pod)
	}
	s.listing = listing
	s.gatherer = gatherer
	s.pods = pods
	return nil
}

// askKubelets replaces the verdicts on the pods whose node is read through its kubelet.
func askKubelets(ctx context.Context, gatherer *evidence.Gatherer, unwatched *evidence.Pods, pods map[types.UID]judged) error {
	var replacing sync.Mutex
	return gatherer.AskKubelets(ctx, unwatched, func(own []*verdict.Evidence) {
		for _, known := range own {
			found := verdict.Of(*known).Verdict
			// A look that is seconds old says nothing of how long a value has been wrong.
			if found.Source == verdict.FromKubelet && found.Reason.Class() != actuals.Resize {
				found.Since = time.Time{}
			}
			replacing.Lock()
			if pod := pods[known.Pod.UID]; pod.Reason != verdict.NotRunning || found.State != actuals.OK {
				pod.Verdict = found
				pods[pod.UID] = pod
			}
			replacing.Unlock()
		}
	})
}

func (s *podSet) judge(ctx context.Context, gatherer *evidence.Gatherer, object *corev1.Pod) (judged, error) {
	known, err := gatherer.FromAPI(ctx, object)
	if err != nil {
		return judged{}, err
	}
	pod := judged{PodResult: resultOf(known, s.sizes)}
	pod.mayUseKubelet = s.asksKubelets && pod.Node != "" && gatherer.MayUseKubelet(known.Node)
	if s.keepsOpen && pod.Answer == verdict.CannotTell {
		pod.open = &known
	}
	return pod, nil
}

func resultOf(known verdict.Evidence, sizes Sizes) verdict.PodResult {
	pod := verdict.Of(known)
	if sizes == WithSizes {
		pod.Containers = verdict.ContainersOf(known.Pod)
	}
	return pod
}

func (s *podSet) announce(pod judged) {
	before := s.pods[pod.UID]
	isNews := before.State != pod.State || before.Reason != pod.Reason || before.Generation != pod.Generation
	if isNews && s.changed != nil {
		s.changed(pod.PodResult)
	}
}

// follow applies changes to the pods for one round. It returns early, with true, once isDone says so after a change.
func (s *podSet) follow(ctx context.Context, round time.Duration, isDone func() bool) (endedEarly bool) {
	for _, pod := range s.pods {
		if pod.IsTooNew {
			round = min(round, shortRound)
		}
	}
	watching, cancel := context.WithTimeout(ctx, round)
	defer cancel()
	// If the watch fails, or the user may not watch, the read after each round still finds the changes.
	s.source.WatchPods(watching, s.listing, func(change cluster.PodChange) bool {
		// A pod that is read through kubelet gets its verdict only with the next read.
		if change.Gone || (s.skips != nil && s.skips(change.Pod)) {
			delete(s.pods, change.Pod.UID)
		} else if pod, err := s.judge(ctx, s.gatherer, change.Pod); err == nil && !s.gatherer.UsesKubelet(pod.Node) {
			s.announce(pod)
			s.pods[pod.UID] = pod
			if pod.IsTooNew {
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
