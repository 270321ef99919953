package evidence

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// AskNodes adds to each pod's evidence a reading of its node, from the best source that the node has. It returns why some
// gave none.
func (g *Gatherer) AskNodes(ctx context.Context, pods []*verdict.Evidence) error {
	return g.AskAgents(ctx, pods)
}

// AskWholeNodes is AskNodes where each report also has the node's other pods.
func (g *Gatherer) AskWholeNodes(ctx context.Context, pods []*verdict.Evidence) error {
	return forEachNode(pods, func(node string, own []*verdict.Evidence) error { return g.askAgent(ctx, node, own, nil) })
}

// AskAgents is AskNodes with no source but the agents.
func (g *Gatherer) AskAgents(ctx context.Context, pods []*verdict.Evidence) error {
	return forEachNode(pods, func(node string, own []*verdict.Evidence) error {
		var uids []types.UID
		for _, known := range own {
			uids = append(uids, known.Pod.UID)
		}
		return g.askAgent(ctx, node, own, uids)
	})
}

// forEachNode calls ask for several nodes at a time. It returns one of its errors, as most have the same cause.
func forEachNode(pods []*verdict.Evidence, ask func(node string, own []*verdict.Evidence) error) error {
	byNode := map[string][]*verdict.Evidence{}
	for _, known := range pods {
		if node := known.Pod.Spec.NodeName; node != "" {
			byNode[node] = append(byNode[node], known)
		}
	}
	var asking errgroup.Group
	asking.SetLimit(cluster.MostAtOnce)
	for node, own := range byNode {
		asking.Go(func() error { return ask(node, own) })
	}
	return asking.Wait()
}

// askAgent asks about the pods with some UIDs, or with none about all.
func (g *Gatherer) askAgent(ctx context.Context, node string, pods []*verdict.Evidence, uids []types.UID) error {
	answer, err := g.source.Report(ctx, node, uids...)
	reading := verdict.Reading{Report: answer, Source: verdict.FromAgent}
	if errors.Is(err, cluster.ErrNoAgent) {
		reading.NoAgent = err
	} else if !errors.Is(err, cluster.ErrMayNotConsult) {
		reading.Failure = err
	}
	for _, known := range pods {
		known.Reading = reading
	}
	return err
}
