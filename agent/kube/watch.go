package kube

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

// Up to maxGets pods are read one by one, or on a larger node one in podsPerGet. For more, one list is cheaper.
const (
	maxGets    = 5
	podsPerGet = 20
)

// Watch follows one node and its pods, with one watch for each.
type Watch struct {
	client *Client
	pods   *store[*corev1.Pod]
	nodes  *store[*corev1.Node]

	listener Listener
	// reads paces the direct reads of pods.
	reads *Backoff
}

// NewWatch returns a Watch that tells the listener of each change, and when a watch breaks or recovers.
func NewWatch(client *Client, listener Listener) *Watch {
	podChanged := func(before, now *corev1.Pod) { tellOfPod(listener, before, now) }
	nodeChanged := func(_, _ *corev1.Node) { listener.NodeChanged() }
	return &Watch{
		client:   client,
		listener: listener,
		reads:    NewBackoff(),
		pods:     &store[*corev1.Pod]{trim: allowlist.Pod, groupOf: kubelet.UID, changed: podChanged},
		nodes:    &store[*corev1.Node]{trim: allowlist.Node, groupOf: (*corev1.Node).GetName, changed: nodeChanged},
	}
}

// Pod returns a pod as last seen, or nil.
func (w *Watch) Pod(name types.NamespacedName) *corev1.Pod { return w.pods.get(name) }

// PodsOf returns the pods that kubelet knows by a UID, as last seen.
func (w *Watch) PodsOf(kubeletUID string) []*corev1.Pod { return w.pods.listGroup(kubeletUID) }

// Run watches until ctx ends.
func (w *Watch) Run(ctx context.Context) {
	var watches sync.WaitGroup
	watches.Go(func() { w.pods.run(ctx, w.client, w.client.podSource(), &corev1.Pod{}) })
	watches.Go(func() { w.nodes.run(ctx, w.client, w.client.nodeSource(), &corev1.Node{}) })
	watches.Wait()
}

// Node returns the Node as last seen, or why that may be out of date.
func (w *Watch) Node(context.Context) (*corev1.Node, error) {
	nodes, err := w.nodes.list()
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, w.client.noNode()
	}
	return nodes[0], nil
}

// Pods returns the pods as last seen, or why they may be out of date. It first reads the pods named in fresh
// from the API server, as the watch can lag. An empty name stands for a pod whose name is not known.
//
// After such a read has failed, it gives that failure for a while without asking. Only one goroutine may call it.
func (w *Watch) Pods(ctx context.Context, fresh []types.NamespacedName) ([]*corev1.Pod, error) {
	pods, err := w.pods.list()
	if err != nil || len(fresh) == 0 {
		return pods, err
	}
	if err := w.reads.Check(); err != nil {
		return nil, err
	}
	asked, current, err := w.read(ctx, pods, fresh)
	w.reads.Note(err)
	if err != nil {
		// The watch may stay quiet, and then nothing else would prompt the next try.
		time.AfterFunc(time.Until(w.reads.RetryAt()), w.listener.NodeChanged)
		return nil, err
	}
	w.pods.correct(asked, current)
	return w.pods.list()
}

// read returns the cached pods that it asked about, and what the API server has in their place.
func (w *Watch) read(ctx context.Context, cached []*corev1.Pod, names []types.NamespacedName) (asked, current []*corev1.Pod, err error) {
	if len(names) > max(maxGets, len(cached)/podsPerGet) || slices.Contains(names, types.NamespacedName{}) {
		current, _, err = w.client.listPods(ctx, w.client.podListRequest(""), cached)
		return cached, current, w.client.explain(err)
	}
	for _, name := range names {
		found, _, err := w.client.listPods(ctx, w.client.podRequest(name), nil)
		if err != nil {
			return nil, nil, w.client.explain(err)
		}
		current = append(current, found...)
	}
	return slices.DeleteFunc(cached, func(pod *corev1.Pod) bool { return !slices.Contains(names, keyOf(pod)) }), current, nil
}
