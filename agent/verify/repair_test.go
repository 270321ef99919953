package verify_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// edited is a node on which web's container has 256Mi in place of 128Mi, and uses 100Mi.
func edited() *node {
	n := newNode(usualMachine(), webSize)
	n.Runtime = cri.Version{Name: "containerd", Version: "v2.4.2"}
	n.container.MemoryMax = bytes(256 * mi)
	n.usage = map[string]cgroup.Usage{n.container.Path: {Memory: 100 * mi}}
	return n
}

func TestWhichRepairsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*node){
		"":              func(*node) {},
		"being resized": func(n *node) { addCondition(n.pod, corev1.PodResizePending, "Deferred", 0) },
		"known writer nri": func(n *node) {
			n.container.CPUWeight = weight(900)
			n.knownWriters = writerOf(report.CPURequest)
		},
		"wrong too":              func(n *node) { n.runtime.Record.Quota = 1000 },
		"is not the allocation":  func(n *node) { n.recordsAreStale = true },
		"the container uses 116": func(n *node) { n.usage[n.container.Path] = cgroup.Usage{Memory: 116 * mi} },
		"the usage is not known": func(n *node) { n.usage = nil },
		`"containerd 1.7.24"`:    func(n *node) { n.Runtime.Version = "1.7.24" },
		`"cri-o v2.4.2"`:         func(n *node) { n.Runtime.Name = "cri-o" },
		"both the API":           func(n *node) { n.lose(actuals.LayerAPI); n.runtimeStandsIn = true },
	} {
		n := edited()
		spoil(n)
		web := n.judge().Pod("uid-web")
		if got := web.RepairObjection(&web.Containers[0]); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// writerOf is a known writer named nri, of one field of every pod.
type writerOf report.Field

func (w writerOf) Of(_ *corev1.Pod, field report.Field) string {
	if field == report.Field(w) {
		return "nri"
	}
	return ""
}
