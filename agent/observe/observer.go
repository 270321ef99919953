// Package observe reads every layer of a live node into an observation.Reading.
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
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

// API is where the Node and its pods come from.
type API interface {
	// Pods must not take the pods named in fresh from a cache. An empty name is a pod whose name is not known.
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
	cgroups   *hierarchy.Hierarchy
	runtime   *Runtime

	// objects has each Pod as it was last read, by the UID that kubelet knows. It outlasts an outage of the API, so that
	// the runtime is afterwards asked only about the pods that have changed.
	objects map[string][]*corev1.Pod
	// seesAPI says that the last reading had the Pods.
	seesAPI bool
	// runtimeErr is why the last reading lacked the runtime's records, or nil.
	runtimeErr error
	// tree is nil after a failure.
	tree *cgroup.Tree
	// pods is what the last observation had.
	pods podList
}

// New returns an Observer of the named node, whose cgroups are mounted at cgroupDir.
func New(nodeName string, api API, cgroupDir string, runtime *Runtime) *Observer {
	return &Observer{nodeName: nodeName, api: api, cgroupDir: cgroupDir, cgroups: hierarchy.Open(cgroupDir), runtime: runtime}
}

// uidSet has pods by the UID that kubelet knows.
type uidSet = map[string]bool

// Observe reads what has changed. A layer that cannot be read is noted in the result.
func (o *Observer) Observe(ctx context.Context, request Request) *observation.Reading {
	// The changes are taken first, so that one which comes during the reading is noted for the next.
	changed, mustReadAll := o.Follower.changed(len(o.pods.ordered), o.seesAPI)
	reading := &observation.Reading{NodeName: o.nodeName, PageSize: actuals.Bytes(os.Getpagesize()), Errors: map[actuals.Layer]error{}}
	reading.LimitWrites = o.Follower.limitWrites()
	ahead := o.readAhead(request)
	objects := o.readAPI(ctx, reading, request.names())
	sawAPI := o.seesAPI
	o.seesAPI = reading.Errors[actuals.LayerAPI] == nil
	rereadsNode := request.RereadNode && o.seesAPI
	reading.IsFull = mustReadAll || rereadsNode || o.seesAPI != sawAPI || o.tree == nil
	if !o.seesAPI && o.Follower != nil {
		// The daemon confirms nothing without the API, and asks for the same in each pass until that is back.
		request.Reread = nil
		ahead = nil
	}

	ofRuntime := runtimeRequest{listAll: reading.IsFull, isOurs: isAmong(objects, o.seesAPI), pingAfter: o.Follower.pingAfter()}
	if reading.IsFull {
		ofRuntime.changed = o.readAllCgroups(reading, objects, ofRuntime.isOurs, request)
	} else {
		ofRuntime.changed = o.readChangedCgroups(changed, request)
	}
	if o.tree != nil {
		maps.Copy(o.tree.Pods, ahead)
	}
	for _, pod := range request.Reread {
		ofRuntime.changed[pod.KubeletUID] = true
	}
	runtime := o.runtime.read(ctx, ofRuntime)

	if reading.IsFull {
		o.pods.replaceAll(observation.GroupByPod(objects, o.podCgroups(), o.runtime.allPods()))
	} else {
		maps.Copy(changed.pods, runtime.updated)
		o.regroup(changed.pods)
	}
	reading.Pods = o.pods.ordered
	reading.Cgroups = o.tree
	reading.Runtime = runtime.version
	o.runtimeErr = o.runtimeFailure(runtime, reading)
	note(reading, actuals.LayerRuntime, o.runtimeErr)
	reading.At = time.Now()
	return reading
}

// runtimeFailure returns why the runtime's records cannot be used, or nil.
func (o *Observer) runtimeFailure(runtime runtimeState, reading *observation.Reading) error {
	switch {
	case runtime.err != nil || !reading.HasForeignRuntime():
		return runtime.err
	case runtime.isIdle:
		return o.runtime.reject(observation.ErrForeignRuntime)
	default:
		// The reading that is under way may yet list the node's pods. Until it ends, the last verdict stands.
		return o.runtimeErr
	}
}

func note(reading *observation.Reading, layer actuals.Layer, err error) {
	if err != nil {
		reading.Errors[layer] = err
	}
}

func (o *Observer) readAPI(ctx context.Context, into *observation.Reading, fresh []types.NamespacedName) []*corev1.Pod {
	objects, podsErr := o.api.Pods(ctx, fresh)
	// After a failure, asking again would only wait for the same.
	nodeErr := errors.New("the API is not available")
	if podsErr == nil {
		into.Node, nodeErr = o.api.Node(ctx)
	}
	if errors.Is(nodeErr, kube.ErrNoNode) {
		// No pods are bound to a misspelt name, and that must not make orphans of all that run here.
		objects = nil
		podsErr = nodeErr
	}
	note(into, actuals.LayerAPI, podsErr)
	note(into, actuals.LayerNode, nodeErr)
	return objects
}

// isAmong returns a test for the node's own pods, which is safe for concurrent use. Without the API, any pod may be one.
func isAmong(objects []*corev1.Pod, seesAPI bool) func(uid string) bool {
	index := sync.OnceValue(func() map[string][]*corev1.Pod { return byKubeletUID(objects) })
	return func(uid string) bool { return !seesAPI || index()[uid] != nil }
}

func byKubeletUID(objects []*corev1.Pod) map[string][]*corev1.Pod {
	index := map[string][]*corev1.Pod{}
	for _, object := range objects {
		uid := kubelet.UID(object)
		index[uid] = append(index[uid], object)
	}
	return index
}

func (o *Observer) podCgroups() map[string]*cgroup.PodGroups {
	if o.tree == nil {
		return nil
	}
	return o.tree.Pods
}

// readAllCgroups returns the pods whose records in the runtime may have changed.
func (o *Observer) readAllCgroups(into *observation.Reading, objects []*corev1.Pod, isOurs func(string) bool, request Request) uidSet {
	startedAt := time.Now()
	cgroupsBefore := o.podCgroups()
	objectsBefore := o.objects

	var err error
	o.tree, err = o.cgroups.Read(isOurs)
	note(into, actuals.LayerKernel, o.explain(err))
	o.Follower.cover(o.cgroups, o.tree, startedAt)
	if o.seesAPI {
		o.objects = byKubeletUID(objects)
	}

	differing := uidSet{}
	for uid, now := range o.objects {
		if !haveSameContainers(objectsBefore[uid], now) {
			differing[uid] = true
		}
	}
	for uid, now := range o.podCgroups() {
		o.measure(uid, request)
		if !haveSameCgroups(cgroupsBefore[uid], now) {
			differing[uid] = true
		}
	}
	return differing
}

// readChangedCgroups is readAllCgroups for some pods.
func (o *Observer) readChangedCgroups(changed changeSet, request Request) uidSet {
	for _, pod := range request.Reread {
		changed.addCgroup(pod.KubeletUID)
	}
	for _, pod := range request.Measure {
		if pod.Cgroup != nil && pod.Cgroup.Usage == nil {
			changed.addCgroup(pod.KubeletUID)
		}
	}
	differing := uidSet{}
	for uid := range changed.pods {
		if o.seesAPI && o.takeObjects(uid, o.Follower.PodsOf(uid)) {
			differing[uid] = true
		}
		// A change of labels or conditions is no reason to read a cgroup that is watched.
		if !differing[uid] && !changed.cgroups[uid] && o.Follower.Watches() > 0 {
			continue
		}
		cgroupBefore := o.tree.Pods[uid]
		o.cgroups.Refresh(o.tree, uid)
		o.measure(uid, request)
		o.Follower.coverPod(uid, o.tree.Pods[uid])
		if !haveSameCgroups(cgroupBefore, o.tree.Pods[uid]) {
			differing[uid] = true
		}
	}
	return differing
}

// takeObjects keeps what the API now has for a pod, and reports whether its containers have changed.
func (o *Observer) takeObjects(uid string, now []*corev1.Pod) bool {
	before := o.objects[uid]
	o.objects[uid] = now
	if now == nil {
		delete(o.objects, uid)
	}
	return !haveSameContainers(before, now)
}

// haveSameContainers reports whether a Pod has changed only in what the runtime has no part in, such as a label.
func haveSameContainers(before, now []*corev1.Pod) bool {
	return slices.EqualFunc(before, now, func(a, b *corev1.Pod) bool {
		return a == b || (a.Generation == b.Generation && reflect.DeepEqual(kubelet.Containers(a), kubelet.Containers(b)))
	})
}

// haveSameCgroups leaves out the QoS cgroup, which changes with other pods.
func haveSameCgroups(before, now *cgroup.PodGroups) bool {
	if before == nil || now == nil {
		return before == now
	}
	return reflect.DeepEqual(before.Group, now.Group) && reflect.DeepEqual(before.Containers, now.Containers)
}

// regroup makes new layers for some pods. The others keep theirs.
func (o *Observer) regroup(uids uidSet) {
	if len(uids) == 0 {
		return
	}
	var objects []*corev1.Pod
	cgroups := map[string]*cgroup.PodGroups{}
	records := map[string]*observation.Records{}
	for uid := range uids {
		if o.seesAPI {
			objects = append(objects, o.objects[uid]...)
		}
		if group := o.tree.Pods[uid]; group != nil {
			cgroups[uid] = group
		}
		if record := o.runtime.pod(uid); record != nil {
			records[uid] = record
		}
	}
	o.pods.replace(uids, observation.GroupByPod(objects, cgroups, records))
}

// explain adds to a failure to read the cgroups what to do about it.
func (o *Observer) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, hierarchy.ErrV1):
		return fmt.Errorf("%s: %w", o.cgroupDir, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: %w: %s", o.cgroupDir, err, observation.PermissionAdvice)
	default:
		return fmt.Errorf("%s: %w: run on a Kubernetes node, or mount the node's /sys/fs/cgroup and give it as --cgroup-root", o.cgroupDir, err)
	}
}
