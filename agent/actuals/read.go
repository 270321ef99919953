package actuals

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Errors that Read wraps.
var (
	// ErrMissing means that no agent has published on the node.
	ErrMissing = errors.New("no " + ActualsKey + " annotation")
	// ErrVersion means that a later release wrote the annotation in a format that this one cannot read.
	ErrVersion = errors.New("unknown version")
)

// Read returns what the agent published on a node. If that has expired by now, its State is Unknown.
// Fields that this release does not know are ignored.
func Read(node *corev1.Node, now time.Time) (*Actuals, error) {
	text, ok := node.Annotations[ActualsKey]
	if !ok {
		return nil, fmt.Errorf("node %s: %w", node.Name, ErrMissing)
	}
	actuals, err := decode([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("node %s: annotation %s: %w", node.Name, ActualsKey, err)
	}
	if actuals.Expired(now) {
		actuals.State = Unknown
	}
	return actuals, nil
}

func decode(data []byte) (*Actuals, error) {
	// The version comes first, as another version's fields need not parse as this one's.
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, err
	}
	if header.Version != Version {
		return nil, fmt.Errorf("%w %d: this reader knows version %d", ErrVersion, header.Version, Version)
	}
	var actuals Actuals
	if err := json.Unmarshal(data, &actuals); err != nil {
		return nil, err
	}
	return &actuals, nil
}

// Expired reports whether the agent has failed to renew the figures in time.
func (a *Actuals) Expired(now time.Time) bool { return !now.Before(a.ValidUntil) }

// Current reports whether the figures have not expired, and were taken with the pods and the cgroups in sight.
// The state alone does not tell: a node with a failed resize is in Drift even while its cgroups are unreadable.
func (a *Actuals) Current(now time.Time) bool {
	blind := slices.Contains(a.Unreadable, LayerAPI) || slices.Contains(a.Unreadable, LayerKernel)
	return a.State != Unknown && !blind && !a.Expired(now)
}

// Covers reports whether the figures know of a pod's spec at a metadata.generation. They do not if the pod has been
// resized since they were taken, or if its replacement is not known. An agent that publishes no Generations is taken at its word.
func (a *Actuals) Covers(uid types.UID, generation int64) bool {
	if generation <= 1 || a.Generations == nil {
		return true
	}
	const keyLength = 8
	return a.Generations[string(uid[:min(len(uid), keyLength)])] == generation
}

// Pod returns the entry of the pod with a UID. A pod without one does not differ, unless Omitted is above zero.
func (a *Actuals) Pod(uid types.UID) (Pod, bool) {
	for _, pod := range a.Pods {
		if pod.UID == uid {
			return pod, true
		}
	}
	return Pod{}, false
}
