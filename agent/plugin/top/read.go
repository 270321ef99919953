package top

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

const (
	// A frame asks all the pods' nodes. kubelet has nothing new to give as often as an agent has, and more work with it.
	frameInterval        = 5 * time.Second
	kubeletFrameInterval = 15 * time.Second
	// round is how long Follow goes on before it lists the pods, the Nodes and the workloads again.
	round = 5 * time.Minute
)

// Frame is one look at the selected pods.
type Frame struct {
	Top
	// AskErr says why some nodes could not be asked. Their containers have what the API has.
	AskErr error
	// IsTooWide says that the nodes were too many to be asked twice, so that there are no figures for the CPU.
	IsTooWide bool
}

// Of reads the selected pods. It asks their nodes twice, as a figure for the CPU takes two readings.
func Of(ctx context.Context, source *cluster.Selected) (Frame, error) {
	r := &reader{source: source}
	if err := r.list(ctx); err != nil {
		return Frame{}, err
	}
	isTooWide := len(r.pods.Nodes()) > evidence.MostMeasuredNodes
	if !isTooWide {
		r.meter = &evidence.CPUMeter{}
	}
	frame, err := r.frame(ctx)
	if err == nil && !isTooWide && r.meter.Wait(ctx, r.gatherer.ShowMeasuring) {
		return r.frame(ctx)
	}
	frame.IsTooWide = isTooWide && slices.ContainsFunc(frame.Containers, func(usage Usage) bool { return usage.FromKernel })
	return frame, err
}

// Follow gives show a frame every few seconds, until ctx ends or show fails. The CPU's figures are from one frame to the
// next. A watch keeps the pods up to date in between.
func Follow(ctx context.Context, source *cluster.Selected, show func(Frame) error) error {
	r := &reader{source: source, meter: &evidence.CPUMeter{}}
	for {
		err := r.followOneRound(ctx, show)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how following ends.
		}
		if err != nil {
			return err
		}
	}
}

// reader makes the frames of one selection.
type reader struct {
	source *cluster.Selected
	// meter is nil if there will be no second frame.
	meter *evidence.CPUMeter

	listing   cluster.Listing
	pods      *evidence.Pods
	gatherer  *evidence.Gatherer
	templates *cluster.Templates
	// lacksMetrics says that the metrics API has failed since the pods were listed.
	lacksMetrics bool
}

func (r *reader) list(ctx context.Context) (err error) {
	r.pods = &evidence.Pods{}
	r.lacksMetrics = false
	r.gatherer = evidence.NewGatherer(r.source)
	r.templates = r.source.Templates()
	r.listing, err = r.source.EachPod(ctx, func(pod *corev1.Pod) error { return r.take(cluster.PodChange{Pod: pod}) })
	return err
}

func (r *reader) take(change cluster.PodChange) error {
	if change.Gone || kubelet.IsFinished(change.Pod) {
		r.pods.Remove(change.Pod)
		return nil
	}
	return r.pods.Put(change.Pod)
}

// followOneRound ends early if the watch does, as for a user who may only list.
func (r *reader) followOneRound(ctx context.Context, show func(Frame) error) error {
	if err := r.list(ctx); err != nil {
		return err
	}
	watching, stop := context.WithTimeout(ctx, round)
	defer stop()
	changes := make(chan cluster.PodChange)
	go func(since cluster.Listing) {
		defer stop()
		r.source.WatchPods(watching, since, func(change cluster.PodChange) bool {
			select {
			case changes <- change:
			case <-watching.Done():
			}
			return true
		})
	}(r.listing)
	for {
		frame, err := r.frame(ctx)
		if err == nil {
			err = show(frame)
		}
		if err == nil {
			err = r.takeUntilNextFrame(ctx, changes)
		}
		if err != nil || watching.Err() != nil {
			return err
		}
		if !r.templates.HasListed() {
			r.templates = r.source.Templates()
		}
		if err := r.gatherer.Refresh(ctx); err != nil {
			return err
		}
	}
}

func (r *reader) takeUntilNextFrame(ctx context.Context, changes <-chan cluster.PodChange) error {
	interval := frameInterval
	if slices.ContainsFunc(r.pods.Nodes(), r.gatherer.UsesKubelet) {
		interval = kubeletFrameInterval
	}
	for next := time.After(interval); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-next:
			return nil
		case change := <-changes:
			if err := r.take(change); err != nil {
				return err
			}
		}
	}
}

func (r *reader) frame(ctx context.Context) (frame Frame, err error) {
	var all []Usage
	var adding sync.Mutex
	frame.AskErr, err = r.gatherer.AskEach(ctx, r.pods, func(pods []*verdict.Evidence) {
		if r.meter != nil && len(pods) > 0 {
			r.meter.Complete(pods[0].Reading.Report)
		}
		for _, known := range pods {
			usages := usagesOf(known)
			addTemplate(usages, r.templates.Of(ctx, known.Pod))
			adding.Lock()
			all = append(all, usages...)
			adding.Unlock()
		}
	})
	if !r.lacksMetrics {
		r.addMetrics(ctx, all)
	}
	frame.Top = topOf(all)
	return frame, err
}

// addMetrics asks the metrics API about the containers whose node has given nothing. Many clusters have no such API.
func (r *reader) addMetrics(ctx context.Context, all []Usage) {
	type key struct{ namespace, pod, container string }
	wanted := map[key]*Usage{}
	namespaces := map[string]bool{}
	for i, usage := range all {
		if !usage.FromKernel && usage.Node != "" {
			wanted[key{usage.Namespace, usage.Pod, usage.Container}] = &all[i]
			namespaces[usage.Namespace] = true
		}
	}
	const mostLists = 8
	if len(namespaces) > mostLists {
		namespaces = map[string]bool{corev1.NamespaceAll: true}
	}
	for namespace := range namespaces {
		err := r.source.EachPodMetrics(ctx, namespace, func(pod cluster.PodMetrics) {
			for _, container := range pod.Containers {
				if usage := wanted[key{pod.Namespace, pod.Name, container.Name}]; usage != nil {
					usage.Metrics = &container.Usage
				}
			}
		})
		if err != nil {
			r.lacksMetrics = true
			return
		}
	}
}
