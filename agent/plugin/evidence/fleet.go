package evidence

import (
	"context"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cadvisor"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/fleet"
	"github.com/kube-actuary/actuary/agent/report"
)

// CompleteNodes checks through kubelet each node of which no agent has published anything that counts. It is a fleet.Completer.
func (g *Gatherer) CompleteNodes(ctx context.Context, nodes []fleet.Node) {
	source := g.source.Asking().Source
	byName := map[string]*fleet.Node{}
	var names []string
	for i, node := range nodes {
		if source == cluster.KubeletSource || (source == cluster.BestSource && node.Problem != "") {
			byName[node.Name] = &nodes[i]
			names = append(names, node.Name)
		}
	}
	g.findRoutes(ctx, names, true)
	names = slices.DeleteFunc(names, func(node string) bool { return !g.UsesKubelet(node) })
	// Each node keeps why it could not be checked.
	_ = g.forEachNode(names, func(name string) (bool, error) {
		node := byName[name]
		checked, err := g.checkKubelet(ctx, name, cadvisor.Request{})
		switch {
		case err == nil:
			*node = fleet.Node{Name: name, Source: report.FromKubelet, Actuals: checked.Summary()}
			node.State = node.Actuals.State
		case source == cluster.KubeletSource:
			*node = fleet.Node{Name: name, State: actuals.Unknown, Reason: cadvisor.ReasonOf(err), Problem: err.Error(), Excluded: node.Excluded}
		default:
			node.Reason = cadvisor.ReasonOf(err)
			node.Problem += " (" + err.Error() + ")"
		}
		return err == nil, nil
	})
}
