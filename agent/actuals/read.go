package actuals

import (
	"encoding/json"
	"errors"
	"fmt"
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

// Pod returns the entry of the pod with a UID. A pod without one does not differ, unless Omitted is above zero.
func (a *Actuals) Pod(uid types.UID) (Pod, bool) {
	for _, pod := range a.Pods {
		if pod.UID == uid {
			return pod, true
		}
	}
	return Pod{}, false
}
