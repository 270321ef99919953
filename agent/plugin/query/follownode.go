package query

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/agent/report"
)

// Agents is the way to the agents' reports.
type Agents interface {
	Report(ctx context.Context, node string, pods ...types.UID) (*report.Report, error)
}

// FollowNode asks a node's agent again and again until ctx ends, and gives each report to deliver. Its Changes has what
// the history has gained since the report before.
func FollowNode(ctx context.Context, agents Agents, node string, deliver func(*report.Report)) error {
	const interval = 2 * time.Second
	var known map[report.Change]bool
	err := wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		result, err := agents.Report(ctx, node)
		if err != nil {
			return false, err
		}
		present := map[report.Change]bool{}
		for _, past := range result.History {
			for _, change := range past.Changes {
				change.Namespace = past.Namespace
				change.Pod = past.Name
				change.UID = past.UID
				// Equal times are then also the same key.
				change.At = change.At.UTC()
				change.Since = change.Since.UTC()
				present[change] = true
				if known != nil && !known[change] {
					result.Changes = append(result.Changes, change)
				}
			}
		}
		slices.SortStableFunc(result.Changes, func(a, b report.Change) int { return a.At.Compare(b.At) })
		known = present
		result.History = nil
		deliver(result)
		return false, nil
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how following ends.
	}
	return err
}
