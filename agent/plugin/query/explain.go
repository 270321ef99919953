package query

import (
	"context"
	"fmt"
	"slices"
)

// mostAsked is how many agents Explain asks, unless the user wants all.
const mostAsked = 8

// Explanation is a Result with all that the user's rights reveal.
type Explanation struct {
	Result
	// AskErr says why some agents could not be asked. Their pods have the verdict of the API server.
	AskErr error
}

// Explain returns the selected pods with their containers' sizes. It also asks the agents on the nodes of the worst
// pods for their reports, or with everyNode all of them.
func Explain(ctx context.Context, source Cluster, everyNode bool) (Explanation, error) {
	listed, err := List(ctx, source, WithSizes)
	if err != nil {
		return Explanation{}, err
	}
	pods := listed.Pods
	if len(pods) == 0 {
		return Explanation{}, errNoPods(source)
	}
	most := mostAsked
	if everyNode {
		most = len(pods)
	}
	askErr := askAgents(ctx, source, pods, most)
	return Explanation{Result: ResultOf(pods), AskErr: askErr}, nil
}

func errNoPods(selection fmt.Stringer) error { return fmt.Errorf("found no pod for %s", selection) }

// Examples returns the worst pod for each reason, as the pods of one workload mostly go wrong in the same way.
// If no pod differs it returns the first.
func (r Result) Examples() []Pod {
	var examples []Pod
	for _, pod := range r.Pods {
		isNew := !slices.ContainsFunc(examples, func(example Pod) bool { return example.Reason == pod.Reason })
		if len(examples) == 0 || (pod.Differs() && isNew) {
			examples = append(examples, pod)
		}
	}
	return examples
}
