package integration

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

const fleetSize = 500

// fleet is real agents in this process, each with its own node, its own pod-bound token and one workload.
type fleet struct {
	*testing.B
	members []*member

	mu sync.Mutex
	// writes has the time of each write to a Node since the phase began.
	writes []time.Time
	// The rest counts since then too. stored is the size of each Node that a watcher of Nodes gets.
	events, reads, sent, stored atomic.Int64
}

type member struct {
	*world
	web  *corev1.Pod
	stop func()
}

func BenchmarkFleet(b *testing.B) {
	f := &fleet{B: b}
	for range fleetSize {
		m := &member{world: newSerialWorld(b), stop: func() {}}
		m.web = m.run("web", usual)
		m.fillNodeStatus()
		f.members = append(f.members, m)
		b.Cleanup(func() { m.stop() })
	}
	f.watchNodes()
	// The chart replaces a tenth of the agents at a time, and waits for their readiness probes.
	roll := func() {
		for batch := range slices.Chunk(f.members, fleetSize/10) {
			for _, m := range batch {
				f.restart(m)
			}
			time.Sleep(10 * time.Second)
		}
	}
	f.phase("install", roll)
	f.phase("upgrade", roll)
	// No heartbeat is due before 8 minutes. The span takes in each agent's first, which are the least spread.
	time.Sleep(4 * time.Minute)
	f.phase("steady", func() { time.Sleep(10 * time.Minute) })
	// The totals of each node change ten times, each well within the time for which the agent gathers changes.
	f.phase("churn", func() {
		tick := time.Tick(30 * time.Second / fleetSize)
		for i := range 10 * fleetSize {
			<-tick
			m := f.members[i%fleetSize]
			_, err := m.node.Resize(b.Context(), m.web, fixture.Size(fmt.Sprintf("%dm/500m 64Mi/128Mi", 101+i/fleetSize)))
			m.must(err)
		}
	})
	time.Sleep(2 * time.Minute)
	f.phase("drift", func() {
		for _, m := range f.members {
			m.must(m.node.SetMemory(m.web, 32*mi))
		}
		time.Sleep(time.Minute)
	})
}

// fillNodeStatus gives the Node the 50 images that a real one lists, as they are most of its size.
func (w *world) fillNodeStatus() {
	node := w.object()
	for i := range 50 {
		name := fmt.Sprint("registry.example.com/team/service-", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("0", 64), name + ":v1.2.3"}})
	}
	_, err := plane.Client.CoreV1().Nodes().UpdateStatus(w.Context(), node, metav1.UpdateOptions{})
	w.must(err)
}

func (f *fleet) watchNodes() {
	watch, err := plane.Client.CoreV1().Nodes().Watch(f.Context(), metav1.ListOptions{})
	f.members[0].must(err)
	go func() {
		for event := range watch.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok && event.Type == "MODIFIED" {
				f.stored.Add(int64(node.Size()))
			}
		}
	}()
}

func (f *fleet) restart(m *member) {
	m.stop()
	config := rest.AnonymousClientConfig(plane.Admin)
	config.BearerToken = m.token()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{next, f} })
	options := agent.DefaultOptions()
	// One user may have only 128 inotify instances, so these agents poll.
	options.WatchCgroups = false
	options.Log = slog.New(slog.DiscardHandler)
	options.Node = agent.Node{Name: m.node.Name, HostRoot: m.node.Root, API: func() (*rest.Config, error) { return config, nil }}
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := agent.Run(ctx, options); err != nil {
			f.Error(err)
		}
	})
	m.stop = func() { cancel(); running.Wait() }
}

type counter struct {
	next  http.RoundTripper
	fleet *fleet
}

func (c counter) RoundTrip(request *http.Request) (*http.Response, error) {
	f := c.fleet
	switch f.sent.Add(request.ContentLength); request.Method {
	case http.MethodGet:
		f.reads.Add(1)
	case http.MethodPost:
		f.events.Add(1)
	default:
		f.mu.Lock()
		f.writes = append(f.writes, time.Now())
		f.mu.Unlock()
	}
	return c.next.RoundTrip(request)
}

// phase prints the load while a function runs. A benchmark's log is cut to ten lines, and shown only at its end.
func (f *fleet) phase(name string, run func()) {
	take := func() (writes []time.Time, events, reads, sent, stored int64) {
		f.mu.Lock()
		defer f.mu.Unlock()
		writes = f.writes
		f.writes = nil
		return writes, f.events.Swap(0), f.reads.Swap(0), f.sent.Swap(0), f.stored.Swap(0)
	}
	take()
	start := time.Now()
	run()
	seconds := time.Since(start).Seconds()
	writes, events, reads, sent, stored := take()
	perSecond := make([]int, int(seconds)+2)
	perMinute := make([]int, int(seconds)/60+1)
	for _, at := range writes {
		perSecond[at.Sub(start)/time.Second]++
		perMinute[min(int(at.Sub(start)/time.Minute), len(perMinute)-1)]++
	}
	fmt.Printf("%-7s %3.0f s: %d Node writes (%.2f/s, %d in the busiest second, by minute %v), %d Events, %d reads; sent %.1f KB/s, stored %.1f KB/s\n",
		name, seconds, len(writes), float64(len(writes))/seconds, slices.Max(perSecond), perMinute, events, reads, float64(sent)/seconds/1000, float64(stored)/seconds/1000)
}
