// Package observe reads every layer of a live node.
package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// API is where the Node and its pods come from.
type API interface {
	// Pods must not take the pods named in fresh from a cache.
	Pods(ctx context.Context, fresh []types.NamespacedName) ([]*corev1.Pod, error)
	Node(ctx context.Context) (*corev1.Node, error)
}

// NoAPI is an API that cannot be used, and says why.
type NoAPI struct{ Reason error }

// Pods implements API.
func (n NoAPI) Pods(context.Context, []types.NamespacedName) ([]*corev1.Pod, error) {
	return nil, n.Reason
}

// Node implements API.
func (n NoAPI) Node(context.Context) (*corev1.Node, error) { return nil, n.Reason }

// Observer reads a node again and again. It is not safe for concurrent use.
type Observer struct {
	// Follower is nil for an Observer that reads all pods each time.
	Follower *Follower

	nodeName  string
	api       API
	cgroupDir string
	cgroups   *cgroup.Hierarchy
	runtime   *Runtime

	// pods and tree have each pod as it was last read, and failed says that a layer could not be read then.
	pods   map[string]*corev1.Pod
	tree   *cgroup.Tree
	failed bool
}

// New returns an Observer of the named node, whose cgroups are mounted at cgroupDir.
func New(nodeName string, api API, cgroupDir string, runtime *Runtime) *Observer {
	return &Observer{nodeName: nodeName, api: api, cgroupDir: cgroupDir, cgroups: cgroup.Open(cgroupDir), runtime: runtime}
}

// Cgroups returns the hierarchy that the Observer reads.
func (o *Observer) Cgroups() *cgroup.Hierarchy { return o.cgroups }

// Focus says which pods a reading must have besides those that have changed, and which not from a cache.
type Focus struct {
	// Confirm has the pods to read afresh at every layer. An empty name is a pod whose name is not known.
	Confirm []types.NamespacedName
	// Recheck has the pods whose cgroups and records must be read again.
	Recheck map[types.UID]bool
	// Keep has, by the UID that kubelet knows, the pods that may be as they were last read.
	Keep []string
	// All asks for every pod.
	All bool
}

// Observe reads every layer. One that cannot be read is noted in the result.
func (o *Observer) Observe(ctx context.Context, focus Focus) *verify.Observation {
	startedAt := time.Now()
	// These are taken first, so that a change during the reading is noted for the next.
	changed := o.Follower.changed(len(o.pods))
	observation := &verify.Observation{NodeName: o.nodeName, PageSize: actuals.Bytes(os.Getpagesize()), Errors: map[actuals.Layer]error{}}
	o.readAPI(ctx, observation, focus.Confirm)
	if changed == nil || o.failed || focus.All || len(observation.Errors) > 0 || slices.Contains(focus.Confirm, types.NamespacedName{}) {
		o.readAll(ctx, observation, focus)
		o.Follower.cover(o.cgroups, o.tree, startedAt)
	} else {
		o.readSome(ctx, observation, focus, changed)
	}
	o.failed = len(observation.Errors) > 0
	if o.runtime.Disabled {
		observation.Errors[actuals.LayerRuntime] = errors.New("it is turned off by --no-cri")
	}
	observation.At = time.Now()
	return observation
}

func note(observation *verify.Observation, layer actuals.Layer, err error) {
	if err != nil {
		observation.Errors[layer] = err
	}
}

func (o *Observer) readAPI(ctx context.Context, into *verify.Observation, fresh []types.NamespacedName) {
	var podsErr error
	// After a failure, asking again would only wait for the same.
	nodeErr := errors.New("the API is not available")
	if into.Pods, podsErr = o.api.Pods(ctx, fresh); podsErr == nil {
		into.Node, nodeErr = o.api.Node(ctx)
	}
	if errors.Is(nodeErr, kube.ErrNoNode) {
		// No pods are bound to a misspelt name, and that must not make orphans of all that run here.
		into.Pods, podsErr = nil, nodeErr
	}
	note(into, actuals.LayerAPI, podsErr)
	note(into, actuals.LayerNode, nodeErr)
}

func (o *Observer) readAll(ctx context.Context, into *verify.Observation, focus Focus) {
	pods := into.PodsByUID()
	isOurs := func(uid string) bool { return into.Errors[actuals.LayerAPI] != nil || pods[uid] != nil }
	tree, err := o.cgroups.Read(isOurs)
	into.Cgroups = tree
	note(into, actuals.LayerKernel, o.explain(err))

	into.Runtime, err = o.runtime.readAll(ctx, isOurs, func(uid string) bool {
		return o.isNew(uid, pods[uid], focus) || o.tree != nil && tree != nil && !reflect.DeepEqual(o.tree.Pods[uid], tree.Pods[uid])
	})
	note(into, actuals.LayerRuntime, err)
	o.pods, o.tree = pods, tree
}

// readSome narrows an observation that has all Pods to those that have changed or are in focus, and completes it.
func (o *Observer) readSome(ctx context.Context, into *verify.Observation, focus Focus, changed map[string]bool) {
	into.Only = maps.Clone(changed)
	for _, uid := range focus.Keep {
		into.Only[uid] = true
	}
	into.Pods = slices.DeleteFunc(into.Pods, func(pod *corev1.Pod) bool { return !into.Only[kubelet.UID(pod)] && !focus.Recheck[pod.UID] })
	pods := into.PodsByUID()
	for uid := range pods {
		into.Only[uid] = true
	}

	tree := *o.tree
	tree.Pods = make(map[string]*cgroup.Pod, len(into.Only))
	differs := map[string]bool{}
	for uid := range into.Only {
		before := o.tree.Pods[uid]
		if differs[uid] = o.isNew(uid, pods[uid], focus); differs[uid] || changed[uid] {
			o.cgroups.Refresh(o.tree, uid)
			o.Follower.coverPod(uid, o.tree.Pods[uid])
			differs[uid] = differs[uid] || !reflect.DeepEqual(before, o.tree.Pods[uid])
		}
		if group := o.tree.Pods[uid]; group != nil {
			tree.Pods[uid] = group
		}
		if o.pods[uid] = pods[uid]; pods[uid] == nil {
			delete(o.pods, uid)
		}
	}
	var err error
	into.Runtime, err = o.runtime.readSome(ctx, differs)
	into.Cgroups = &tree
	note(into, actuals.LayerRuntime, err)
}

// isNew reports whether the last reading of a pod's cgroups and records cannot serve, even if no cgroup has changed.
func (o *Observer) isNew(uid string, pod *corev1.Pod, focus Focus) bool {
	return pod == nil || pod != o.pods[uid] || focus.Recheck[pod.UID]
}

// explain adds to a failure to read the cgroups what to do about it.
func (o *Observer) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cgroup.ErrV1):
		return fmt.Errorf("%s: %w", o.cgroupDir, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: %w: run as root", o.cgroupDir, err)
	default:
		return fmt.Errorf("%s: %w: run on a Kubernetes node, or mount the node's /sys/fs/cgroup and give it as --cgroup-root", o.cgroupDir, err)
	}
}
