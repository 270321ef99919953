// Package observe reads every layer of a live node.
package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kube"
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
	nodeName  string
	api       API
	cgroupDir string
	cgroups   *cgroup.Hierarchy
	runtime   *Runtime
	last      *verify.Observation
}

// New returns an Observer of the named node, whose cgroups are mounted at cgroupDir.
func New(nodeName string, api API, cgroupDir string, runtime *Runtime) *Observer {
	return &Observer{
		nodeName: nodeName, api: api, cgroupDir: cgroupDir, cgroups: cgroup.Open(cgroupDir), runtime: runtime,
		last: &verify.Observation{},
	}
}

// Cgroups returns the hierarchy that the Observer reads.
func (o *Observer) Cgroups() *cgroup.Hierarchy { return o.cgroups }

// Focus names the pods that must not be read from a cache.
type Focus struct {
	// Confirm has the pods to read afresh at every layer. An empty name is a pod whose name is not known.
	Confirm []types.NamespacedName
	// Recheck has the pods, by UID, to ask the runtime about again.
	Recheck []types.UID
}

// Observe reads every layer. One that cannot be read is noted in the result.
func (o *Observer) Observe(ctx context.Context, focus Focus) *verify.Observation {
	observation := &verify.Observation{NodeName: o.nodeName, PageSize: actuals.Bytes(os.Getpagesize()), Errors: map[actuals.Layer]error{}}
	note := func(layer actuals.Layer, err error) {
		if err != nil {
			observation.Errors[layer] = err
		}
	}
	apiErr, nodeErr := o.readAPI(ctx, observation, focus.Confirm)
	note(actuals.LayerAPI, apiErr)
	note(actuals.LayerNode, nodeErr)

	pods := observation.PodsByUID()
	isOurs := func(uid string) bool { return apiErr != nil || pods[uid] != nil }
	tree, err := o.cgroups.Read(isOurs)
	observation.Cgroups = tree
	note(actuals.LayerKernel, o.explain(err))

	observation.Runtime, err = o.runtime.read(ctx, isOurs, o.changed(observation, pods, focus))
	note(actuals.LayerRuntime, err)
	observation.At, o.last = time.Now(), observation
	return observation
}

func (o *Observer) readAPI(ctx context.Context, into *verify.Observation, fresh []types.NamespacedName) (podsErr, nodeErr error) {
	if into.Pods, podsErr = o.api.Pods(ctx, fresh); podsErr != nil {
		// Asking again would only wait for the same failure.
		return podsErr, errors.New("the API is not available")
	}
	into.Node, nodeErr = o.api.Node(ctx)
	if errors.Is(nodeErr, kube.ErrNoNode) {
		// No pods are bound to a misspelt name, and that must not make orphans of all that run here.
		into.Pods, podsErr = nil, nodeErr
	}
	return podsErr, nodeErr
}

// changed returns a test for pods whose records in the runtime may have changed since the last reading.
func (o *Observer) changed(now *verify.Observation, pods map[string]*corev1.Pod, focus Focus) func(podUID string) bool {
	podsBefore, before := o.last.PodsByUID(), o.last.Cgroups
	return func(uid string) bool {
		pod := pods[uid]
		if pod == nil || pod != podsBefore[uid] || slices.Contains(focus.Recheck, pod.UID) {
			return true
		}
		return before != nil && now.Cgroups != nil && !reflect.DeepEqual(before.Pods[uid], now.Cgroups.Pods[uid])
	}
}

// explain adds to a failure to read the cgroups what to do about it.
func (o *Observer) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cgroup.ErrV1):
		return fmt.Errorf("%w at %s, and Actuary needs v2: boot it with systemd.unified_cgroup_hierarchy=1", err, o.cgroupDir)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: %w: run as root", o.cgroupDir, err)
	default:
		return fmt.Errorf("%s: %w: run on a Kubernetes node, or mount the node's /sys/fs/cgroup and give it as --cgroup-root", o.cgroupDir, err)
	}
}
