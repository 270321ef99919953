package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/track"
)

// The pace of writes to each object is that of the Node's other annotations.
const (
	burst      = 3
	writeEvery = 10 * time.Second
)

// API is what a hold needs of the API server. Each write fails unless the object is still at ifVersion.
type API interface {
	IsDrifted(ctx context.Context, nodeClaim string) (bool, error)
	AnnotateNode(ctx context.Context, annotations kube.Annotations, ifVersion string) (version string, err error)
	AnnotatePod(ctx context.Context, pod types.NamespacedName, annotations kube.Annotations, ifVersion string) (version string, err error)
}

// target is where the hold against one autoscaler is written.
type target interface {
	// update writes the mark, or removes it if that is the zero mark. self is the agent's own pod, or nil.
	update(ctx context.Context, want mark, r *track.Result, self *corev1.Pod) error
}

// Autoscalers returns those that a node can be held against. newTargets has a target for each.
func Autoscalers() []actuals.Autoscaler {
	return []actuals.Autoscaler{actuals.Karpenter, actuals.ClusterAutoscaler}
}

func newTargets(config Config, api API) []target {
	return []target{
		&karpenter{config: config, api: api, writer: newWriter()},
		&clusterAutoscaler{config: config, api: api, writer: newWriter()},
	}
}

// karpenter writes on the agent's own pod. A new pod has no hold, so there is never an earlier agent's to remove.
type karpenter struct {
	config Config
	api    API
	writer
}

func (k *karpenter) update(ctx context.Context, want mark, _ *track.Result, self *corev1.Pod) error {
	if !k.config.writesFor(actuals.Karpenter) {
		return nil
	}
	if self == nil || self.Status.StartTime == nil {
		return fmt.Errorf("the agent's own pod %s has not started on this node", k.config.Self)
	}
	return k.write(self.ResourceVersion, karpenterPatch(self, want, k.config.Lease, time.Now()), func(patch kube.Annotations) (string, error) {
		return k.api.AnnotatePod(ctx, k.config.Self, patch, self.ResourceVersion)
	})
}

// clusterAutoscaler writes on the Node. If it is not to hold, it still removes what an earlier agent held.
type clusterAutoscaler struct {
	config Config
	api    API
	writer
}

func (c *clusterAutoscaler) update(ctx context.Context, want mark, r *track.Result, self *corev1.Pod) error {
	if !c.config.writesFor(actuals.ClusterAutoscaler) {
		want = mark{}
	}
	if r.Node == nil && want != (mark{}) {
		return errors.New("cannot read the Node")
	}
	if r.Node == nil {
		return nil
	}
	patch := autoscalerPatch(r.Node, want)
	if patch == nil || olderAgentRuns(r, self, time.Now()) {
		return nil
	}
	return c.write(r.Node.ResourceVersion, patch, func(patch kube.Annotations) (string, error) {
		return c.api.AnnotateNode(ctx, patch, r.Node.ResourceVersion)
	})
}

// olderAgentRuns reports whether the node has a running pod of the agent's own DaemonSet that is older than the agent's.
//
// That is so during an upgrade. The two may disagree about the hold, and so only the older one writes it. This needs
// nothing of the older one, which may be of an earlier release.
func olderAgentRuns(r *track.Result, self *corev1.Pod, now time.Time) bool {
	if self == nil || metav1.GetControllerOfNoCopy(self) == nil {
		return false
	}
	daemonSet := metav1.GetControllerOfNoCopy(self).UID
	return slices.ContainsFunc(r.Pods, func(pod *track.JudgedPod) bool {
		other := pod.Observed.Object
		if other == nil {
			return false
		}
		owner := metav1.GetControllerOfNoCopy(other)
		isSibling := owner != nil && owner.UID == daemonSet
		isOlder := cmp.Or(other.CreationTimestamp.Compare(self.CreationTimestamp.Time), cmp.Compare(other.Name, self.Name)) < 0
		isOverdue := other.DeletionTimestamp != nil && now.After(other.DeletionTimestamp.Time)
		runs := slices.ContainsFunc(other.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.State.Running != nil })
		return isSibling && isOlder && runs && !isOverdue
	})
}

// writer paces the writes to one object.
type writer struct {
	limiter *rate.Limiter
	backoff *kube.Backoff
	// version is from our last write. An older copy of the object does not show that write.
	version string
}

func newWriter() writer {
	return writer{limiter: rate.NewLimiter(rate.Every(writeEvery), burst), backoff: kube.NewBackoff()}
}

// write sends a patch, which may be nil, that was worked out from the object at a version.
func (w *writer) write(version string, patch kube.Annotations, send func(kube.Annotations) (string, error)) error {
	isOutdated := w.version != "" && kube.IsNewer(w.version, version)
	if patch == nil || isOutdated {
		return nil
	}
	if err := w.backoff.Check(); err != nil {
		return err
	}
	if !w.limiter.Allow() {
		return errors.New("the hold has changed too often, and waits its turn")
	}
	written, err := send(patch)
	// After a conflict the watch brings the newer object, and the hold cannot wait.
	if !apierrors.IsConflict(err) {
		w.backoff.Note(err)
	}
	if err == nil {
		w.version = written
	}
	return err
}
