package hold

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// askEvery makes 83 reads a second if each of 5,000 nodes is held.
	askEvery = time.Minute
	// answerWithin is short, as a new hold waits for the answer.
	answerWithin = 2 * time.Second
)

// drift knows whether Karpenter wants to replace the node. The new one may carry a security fix, so no hold may delay that.
type drift struct {
	api API
	log *slog.Logger

	askedAt   time.Time
	isDrifted bool
	isFailing bool
}

// ask reads the NodeClaim that owns the Node, if it is time to. While that fails, the last answer stands.
func (d *drift) ask(ctx context.Context, node *corev1.Node) {
	if node == nil || time.Since(d.askedAt) < askEvery {
		return
	}
	i := slices.IndexFunc(node.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "NodeClaim" })
	if i < 0 {
		return
	}
	d.askedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	isDrifted, err := d.api.IsDrifted(ctx, node.OwnerReferences[i].Name)
	if err == nil {
		d.isDrifted = isDrifted
	} else if !d.isFailing {
		d.log.Warn("cannot tell whether the node has drifted, so its hold may delay its replacement", "error", err)
	}
	d.isFailing = err != nil
}
