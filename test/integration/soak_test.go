package integration

import (
	"flag"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
)

var soak = flag.Duration("soak", 0, "how long TestSoak runs; `make soak` sets it")

// TestSoak puts a full node through rounds of churn, each with another fault, and takes stock after each.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("it is long: use `make soak`")
	}
	n := newFullNode(t, fakenode.FullNode)
	agent := n.startAsShipped("--resync=30s")
	answer := func(status int) func() func() {
		return func() func() {
			n.proxy.inject(func(*http.Request) int { return status })
			return func() { n.proxy.inject(nil) }
		}
	}
	faults := []func() (mend func()){
		answer(http.StatusServiceUnavailable), answer(http.StatusForbidden), answer(hangUp),
		func() func() {
			n.node.Runtime.Stop()
			return func() { n.must(n.node.Runtime.Start(t.Context())) }
		},
		func() func() {
			victim := n.run("victim", usual)
			orphan := n.run("orphan", usual)
			n.must(n.node.SetMemory(victim, 32*mi))
			n.must(n.node.ForceDelete(t.Context(), orphan))
			return func() { n.must(n.node.Remove(t.Context(), victim)); n.must(n.node.Kill(orphan)) }
		},
	}
	stock := map[string][]float64{}
	for end, round := time.Now().Add(*soak), 0; time.Now().Before(end); round++ {
		mend := faults[round%len(faults)]()
		n.churn(20 * time.Second)
		mend()
		n.churn(10 * time.Second)
		n.awaitPage("/readyz", "200 ok")
		n.awaitPage("/metrics", "actuary_checked_containers 251\n")
		n.awaitState(actuals.OK)
		time.Sleep(time.Second)
		files, watches := agent.PID().Descriptors()
		for name, value := range map[string]float64{
			"anonymous MiB": agent.PID().MiB("RssAnon"), "descriptors": float64(files), "watches": float64(watches), "goroutines": n.metric("go_goroutines"),
		} {
			stock[name] = append(stock[name], value)
		}
	}
	// A leak raises the floor. The slack is for the collector's cycle, and for a probe that is in flight.
	for name, slack := range map[string]float64{"anonymous MiB": 1, "descriptors": 1, "watches": 0, "goroutines": 2} {
		values := stock[name]
		early := slices.Min(values[len(values)/4 : len(values)/2])
		late := slices.Min(values[len(values)*3/4:])
		if t.Logf("%s: %.1f in the second quarter, and %.1f in the last: %.1f", name, early, late, values); late > early+slack || early == 0 {
			t.Errorf("%s grew", name)
		}
	}
}
