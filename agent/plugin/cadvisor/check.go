// Package cadvisor checks a node that has no agent, from the metrics that the cAdvisor in its kubelet serves.
//
// It fills an observation with no runtime layer, for the same judge as the agent's. It writes nothing.
package cadvisor

import (
	"context"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/verify"
)

// cAdvisor samples a cgroup's usage every 10 to 20 seconds, and that of an idle one every 15 to 30.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cadvisor/cadvisor_linux.go
const (
	// SampleInterval is the longest time between two samples of a cgroup that is busy, with a second to take them.
	SampleInterval = 21 * time.Second
	oldestSample   = 31 * time.Second
)

// noticesWithin is how long cAdvisor can overlook a new cgroup. If the runtime is slow to start a container, cAdvisor gives up on
// it after 3 seconds, and finds it in a search that it makes once a minute. That search can be slow too.
// https://github.com/google/cadvisor/blob/v0.52.1/container/containerd/handler.go
const noticesWithin = 2 * time.Minute

// shortestPause keeps a node from being asked without a break, as each answer costs its kubelet some work.
const shortestPause = time.Second

// Cluster is what this package asks of a cluster.Cluster.
type Cluster interface {
	KubeletMetrics(ctx context.Context, node string) (io.ReadCloser, error)
	KubeletConfig(ctx context.Context, node string) (cluster.KubeletConfig, error)
	PodsOn(ctx context.Context, node, namespace string) ([]*corev1.Pod, error)
	Now() time.Time
}

// Checker checks nodes. It is safe for concurrent use.
type Checker struct {
	Cluster Cluster
	// Pause waits between two readings, or until the context ends.
	Pause func(context.Context, time.Duration) error
}

// Request says what to check.
type Request struct {
	Node *corev1.Node
	// Pods has those whose verdict is wanted. With none, all of the node's are.
	Pods []*corev1.Pod
	// TrustsPods spares the list of the node's pods if Pods, as they were listed earlier, agree with the kernel. The
	// report then has no others.
	TrustsPods bool
}

// Check judges a node. Its limits and weights were read after the call began. A difference is reported
// only if a later reading has it too, so the check can take half a minute. ReasonOf classes the errors.
func (c Checker) Check(ctx context.Context, request Request) (Checked, error) {
	if err := obstacleOn(request.Node); err != nil {
		return Checked{}, err
	}
	r := &reader{Checker: c, request: request}
	result, err := r.check(ctx)
	return Checked{result: result, servedAt: r.servedAt}, err
}

func (r *reader) check(ctx context.Context) (*track.Result, error) {
	if !r.request.TrustsPods {
		return r.settle(ctx)
	}
	reading, err := r.read(ctx, r.listed)
	if err != nil {
		return nil, err
	}
	tracker := track.NewTracker(track.Options{Mode: track.Once})
	if result := tracker.Update(reading); tracker.IsDecided() && !r.wantsALeftover(result) {
		return result, nil
	}
	return r.settle(ctx)
}

// settle reads the node until nothing that is wanted is in doubt.
func (r *reader) settle(ctx context.Context) (*track.Result, error) {
	tracker := track.NewTracker(track.Options{Mode: track.Once})
	var firstAt time.Time
	for readings := 1; ; readings++ {
		reading, err := r.read(ctx, r.list)
		if err != nil {
			return nil, err
		}
		if readings == 1 {
			firstAt = reading.At
		}
		tracker.WasReread(tracker.Request(reading.At), reading.At)
		result := tracker.Update(reading)

		var next time.Time
		mayHaveOldSamples := reading.At.Sub(firstAt) < oldestSample
		switch {
		// The second reading settles what is suspect about the node itself. Other pods' suspects are not waited for.
		case !tracker.IsDecided() && (readings == 1 || r.isAnyPending(result)):
			next = tracker.NextPass()
		case mayHaveOldSamples && r.wantsALeftover(result):
			next = firstAt.Add(oldestSample)
		default:
			return result, nil
		}
		if err := r.Pause(ctx, max(next.Sub(r.Cluster.Now()), shortestPause)); err != nil {
			return nil, err
		}
	}
}

func (r *reader) isAnyPending(result *track.Result) bool {
	return len(r.request.Pods) == 0 || slices.ContainsFunc(r.request.Pods, func(wanted *corev1.Pod) bool {
		pod := result.Pod(wanted.UID)
		return pod != nil && pod.Enforcement.Status == verify.Pending
	})
}

// isLeftover recognises the alarms that rest on a count of processes, which is as old as its sample.
func isLeftover(finding *report.Finding) bool {
	return finding.Class() == actuals.Leftover && finding.IsAlarm()
}

func (r *reader) wantsALeftover(result *track.Result) bool {
	return slices.ContainsFunc(result.UnsortedFindings(), func(finding *report.Finding) bool {
		isItsPod := func(wanted *corev1.Pod) bool { return wanted.UID == finding.UID }
		return isLeftover(finding) && (finding.UID == "" || len(r.request.Pods) == 0 || slices.ContainsFunc(r.request.Pods, isItsPod))
	})
}
