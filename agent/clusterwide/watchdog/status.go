package watchdog

import (
	"context"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide"
)

const (
	// renewEvery leaves several tries before the status expires.
	renewEvery = time.Minute
	// shortestGap gathers the changes of a rollout. With 5,000 nodes, each write is 65 KB.
	shortestGap = 2 * time.Second
	// gapAfterFailure is short, as a status that was not written may still list a dead agent.
	gapAfterFailure = 10 * time.Second
)

// statusWriter keeps the ConfigMap up to date.
type statusWriter struct {
	*watchdog
	// sent is what was last sent, at sentAt, and failure how that went.
	sent    map[string]actuals.Liveness
	sentAt  time.Time
	failure error
	// version is what the last write made.
	version string
}

// update writes the status if that is due. It expires by the age of what was seen, so that a stale view renews nothing.
// It reports whether the last write worked.
func (s *statusWriter) update(ctx context.Context, liveness map[string]actuals.Liveness, age time.Duration) bool {
	gap := renewEvery
	switch {
	case s.failure != nil:
		gap = gapAfterFailure
	case !maps.Equal(liveness, s.sent), s.isDeleted():
		gap = shortestGap
	}
	if time.Since(s.sentAt) < gap {
		return s.failure == nil
	}
	s.sent = liveness
	s.sentAt = time.Now()
	err := s.write(ctx, actuals.NewStatus(liveness, s.clock.Now().Add(-age)))
	if err != nil && s.failure == nil && ctx.Err() == nil {
		s.options.Log.Error("cannot write the status; will keep trying", "namespace", actuals.StatusNamespace, "name", actuals.StatusName, "error", err)
	} else if err == nil && s.failure != nil {
		s.options.Log.Info("the status is written again")
	}
	s.failure = err
	return err == nil
}

// isDeleted reports whether the ConfigMap is known to have gone since the last write.
func (s *statusWriter) isDeleted() bool {
	stored, err := s.storedStatus.All()
	return err == nil && len(stored) == 0 && !s.storedStatus.IsBehind(s.version)
}

// write applies the ConfigMap. Unlike a create, that can be granted for one name.
func (s *statusWriter) write(ctx context.Context, status *actuals.Status) error {
	ctx, cancel := context.WithTimeout(ctx, clusterwide.RequestTimeout)
	defer cancel()
	object := applycorev1.ConfigMap(actuals.StatusName, actuals.StatusNamespace).WithData(status.Data())
	written, err := s.client.CoreV1().ConfigMaps(actuals.StatusNamespace).Apply(ctx, object, metav1.ApplyOptions{FieldManager: component, Force: true})
	s.metrics.wrote(configMaps, err)
	if err != nil {
		return err
	}
	s.version = written.ResourceVersion
	s.metrics.validUntil.Set(float64(status.ValidUntil.Unix()))
	s.options.Log.Debug("wrote the status", "validUntil", status.ValidUntil)
	return nil
}
