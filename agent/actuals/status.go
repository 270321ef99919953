package actuals

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The watchdog's ConfigMap, which every authenticated user may read.
const (
	StatusNamespace = "kube-public"
	StatusName      = "actuary-status"
)

// StatusLasts is how long a Status counts unless the watchdog renews it.
const StatusLasts = 5 * time.Minute

// The keys of the ConfigMap.
const (
	statusVersionKey           = "version"
	statusValidUntilKey        = "validUntil"
	statusCheckedKey           = "checked"
	statusWithoutConditionsKey = "checkedWithoutConditions"
)

const (
	statusVersion = 1
	// With 5,000 nodes listed, another has the same 6 bytes once in 56 billion.
	nodeHashBytes = 6
	// allowedSkew is how far a reader's clock may be behind the API server's before the reader can tell nothing.
	allowedSkew = 30 * time.Second
)

// Liveness says whether an agent is known to be watching a node.
type Liveness string

// The kinds of liveness.
const (
	// Checked means that the node has a Ready agent, which puts the condition on each running pod that it finds fault
	// with or cannot check.
	Checked Liveness = "Checked"
	// CheckedWithoutConditions means that the Node's annotations are live, but its pods' conditions tell nothing.
	CheckedWithoutConditions Liveness = "CheckedWithoutConditions"
	// NotChecked means that the node has no Ready agent, is not Ready itself, has no current annotation, or is too new for
	// the watchdog to have listed it.
	NotChecked Liveness = "NotChecked"
	// StatusExpired means that the watchdog has stopped, so nothing is known of any node.
	StatusExpired Liveness = "StatusExpired"
)

// DownSince reports whether a Node is unreachable or not Ready, and since when it has been the one or the other. Nothing
// that its kubelet last said then shows that an agent is still watching.
func DownSince(node *corev1.Node) (since time.Time, isDown bool) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return condition.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// Status is the nodes that have a Ready agent. It lists those and not the others, so that a node which the watchdog has
// never seen is not taken to be checked.
type Status struct {
	// ValidUntil is by the API server's clock.
	ValidUntil time.Time
	// nodes is by the hash of a node's name, as not all who read the Status may list Nodes.
	nodes map[string]Liveness
}

// NewStatus returns the Status of nodes, which are given by name, as they were known to be at a time.
func NewStatus(nodes map[string]Liveness, knownAt time.Time) *Status {
	status := &Status{ValidUntil: knownAt.Add(StatusLasts).UTC().Truncate(time.Second), nodes: make(map[string]Liveness, len(nodes))}
	for name, liveness := range nodes {
		status.nodes[nodeHash(name)] = liveness
	}
	return status
}

// ReadStatus reads the watchdog's ConfigMap.
func ReadStatus(object *corev1.ConfigMap) (*Status, error) {
	const name = StatusNamespace + "/" + StatusName
	if version := object.Data[statusVersionKey]; version != strconv.Itoa(statusVersion) {
		return nil, fmt.Errorf("ConfigMap %s: %w %q: this reader knows version %d", name, ErrVersion, version, statusVersion)
	}
	validUntil, err := time.Parse(time.RFC3339, object.Data[statusValidUntilKey])
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %s: %w", name, statusValidUntilKey, err)
	}
	status := &Status{ValidUntil: validUntil, nodes: map[string]Liveness{}}
	for hash := range strings.FieldsSeq(object.Data[statusCheckedKey]) {
		status.nodes[hash] = Checked
	}
	for hash := range strings.FieldsSeq(object.Data[statusWithoutConditionsKey]) {
		status.nodes[hash] = CheckedWithoutConditions
	}
	return status, nil
}

// Of says whether a node is being checked. now should be by the API server's clock, which the Date header of any answer gives.
func (s *Status) Of(node string, now time.Time) Liveness {
	left := s.ValidUntil.Sub(now)
	if left <= 0 || left > StatusLasts+allowedSkew {
		return StatusExpired
	}
	if liveness, isListed := s.nodes[nodeHash(node)]; isListed {
		return liveness
	}
	return NotChecked
}

// Data returns the data of the ConfigMap.
func (s *Status) Data() map[string]string {
	return map[string]string{
		statusVersionKey:           strconv.Itoa(statusVersion),
		statusValidUntilKey:        s.ValidUntil.Format(time.RFC3339),
		statusCheckedKey:           s.hashesOf(Checked),
		statusWithoutConditionsKey: s.hashesOf(CheckedWithoutConditions),
	}
}

func (s *Status) hashesOf(wanted Liveness) string {
	var hashes []string
	for hash, liveness := range s.nodes {
		if liveness == wanted {
			hashes = append(hashes, hash)
		}
	}
	slices.Sort(hashes)
	return strings.Join(hashes, " ")
}

func nodeHash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:nodeHashBytes])
}
