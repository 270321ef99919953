package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
)

func TestOnlyThePodThatChangedIsReadAgain(t *testing.T) {
	w := newWorld(t)
	pods, err := w.node.Fill(t.Context(), w.node.Name, 4)
	w.must(err)
	web := w.run("web", usual)
	w.startAgent(w.listen()...)
	before := w.awaitState(actuals.OK)
	w.awaitPasses(3)
	calls := w.node.Runtime.Calls()
	opened := w.inotify(w.node.PodDir(pods[0]), syscall.IN_OPEN)

	w.must(w.node.SetMemory(web, 32*mi))
	published := w.awaitState(actuals.Drift)
	if published.Totals != before.Totals || published.Rounding != before.Rounding || published.Counts[actuals.Rounded] != 2 {
		t.Errorf("the figures of the other pods went from %s to %s", asJSON(before), asJSON(published))
	}
	w.must(w.node.Remove(t.Context(), web))
	// The annotation is OK as soon as the processes end, and gets the totals without the Pod only minutes later.
	w.awaitState(actuals.OK)
	w.awaitPage("/metrics", fmt.Sprintln(`actuary_requests_cpu_cores{total="corrected"}`, float64(before.Totals.Corrected.CPU-100)/1000))
	if now := w.node.Runtime.Calls(); opened() || now[fakenode.ListAll] != calls[fakenode.ListAll] {
		t.Errorf("another pod was read; CRI calls went from %v to %v", calls, now)
	}
	// The root, kubepods and one class; the agent's pod, with a sandbox and a container; and four with three containers.
	w.awaitPage("/metrics", "actuary_watched_cgroups 26\n")
}

func TestWithoutWatchesTheCgroupsArePolled(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	w.startAgent(w.listen("--watch-cgroups=false")...)
	w.awaitState(actuals.OK)
	w.must(w.node.SetMemory(web, 32*mi))
	w.awaitState(actuals.Drift)
	w.awaitPage("/metrics", "actuary_watched_cgroups 0\n")
}

func TestAChangeWithNoEventIsFoundByTheResync(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	// A write through a link in another directory raises no event in this one.
	link := filepath.Join(w.node.Root, "memory.max")
	w.must(os.Link(filepath.Join(w.node.PodDir(web), "memory.max"), link))
	w.startAgent("--resync=3s")
	w.awaitState(actuals.OK)
	w.awaitPasses(2)
	w.must(os.WriteFile(link, []byte("33554432"), 0o600))
	w.awaitState(actuals.Drift)
}

func TestNoCgroupFileIsOpenedForWriting(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	w.must(w.node.SetMemory(web, 32*mi))
	dir := filepath.Join(w.node.PodDir(web), fakenode.ContainerID(web, 0))
	read := w.inotify(dir, syscall.IN_CLOSE_NOWRITE)
	written := w.inotify(dir, syscall.IN_CLOSE_WRITE|syscall.IN_CREATE)
	w.startAgent()
	w.awaitState(actuals.Drift)
	if w.awaitPasses(2); !read() || written() || w.node.Runtime.Calls()["UpdateContainerResources"] > 0 {
		t.Errorf("a cgroup was not read, or was written; CRI calls %v", w.node.Runtime.Calls())
	}
}

// inotify returns a function that reports whether there has been such an event in a directory.
func (w *world) inotify(dir string, mask uint32) func() bool {
	w.Helper()
	fd, err := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	w.must(err)
	w.Cleanup(func() { _ = syscall.Close(fd) })
	_, err = syscall.InotifyAddWatch(fd, dir, mask)
	w.must(err)
	return func() bool {
		n, _ := syscall.Read(fd, make([]byte, 1<<10))
		return n > 0
	}
}
