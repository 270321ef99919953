package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// mostAsked is how many nodes Explain asks, unless the user wants all.
const mostAsked = 8

// Explanation is a result with all that the user's rights reveal.
type Explanation struct {
	verdict.Result
	// AskErr says why some nodes could not be asked. Their pods have the verdict of the API server.
	AskErr error
}

// Explain returns the selected pods with their containers' sizes. It also asks the nodes of the worst pods for their
// reports, or with everyNode all of them.
func Explain(ctx context.Context, source Cluster, everyNode bool) (Explanation, error) {
	gatherer := evidence.NewGatherer(source)
	pods, err := gatherer.Selected(ctx, source)
	if err != nil || len(pods) == 0 {
		return Explanation{}, cmp.Or(err, errNoPods(source))
	}
	killed := readKills(ctx, source, pods)
	asked := pods
	if !everyNode {
		asked = onWorstNodes(pods, killed)
	}
	askErr := gatherer.MeasureWholeNodes(ctx, asked)
	return Explanation{Result: judgeAll(pods, killed, WithSizes), AskErr: askErr}, nil
}

func judgeAll(pods []*verdict.Evidence, killed kills, sizes Sizes) verdict.Result {
	results := make([]verdict.PodResult, len(pods))
	for i, known := range pods {
		results[i] = killed.withKills(resultOf(*known, sizes))
	}
	return verdict.ResultOf(results)
}

// onWorstNodes returns the pods that share a node with one of the worst.
func onWorstNodes(pods []*verdict.Evidence, killed kills) []*verdict.Evidence {
	nodes := map[string]bool{}
	for _, pod := range judgeAll(pods, killed, WithoutSizes).Pods {
		if pod.Node != "" && len(nodes) < mostAsked {
			nodes[pod.Node] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(pods), func(known *verdict.Evidence) bool { return !nodes[known.Pod.Spec.NodeName] })
}

func errNoPods(selection fmt.Stringer) error { return fmt.Errorf("found no pod for %s", selection) }
