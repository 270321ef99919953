package hierarchy_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

const (
	qosDir       = "kubepods/burstable"
	podDir       = qosDir + "/pod" + uid
	containerDir = podDir + "/" + id
	// marker is a pod that is written to last, to show that all earlier events have been handled.
	marker = "marker"
)

// watched is a real inotify watch on a copy of the cgroups.
type watched struct {
	*testing.T
	*hierarchy.Watcher
	root    string
	changed chan string
}

func watch(t *testing.T) (*watched, *hierarchy.Hierarchy, *cgroup.Tree) {
	t.Helper()
	w := &watched{T: t, root: t.TempDir(), changed: make(chan string, 8)}
	w.must(os.CopyFS(w.root, copyOf(containerDir+"/container", "kubepods/pod"+marker, "system.slice")))
	cgroups := hierarchy.Open(w.root)
	tree, err := cgroups.Read(func(string) bool { return true })
	w.must(err)
	w.Watcher, err = cgroups.Watch(func(uid string) {
		select {
		case w.changed <- uid:
		case <-t.Context().Done():
		}
	})
	w.must(err)
	t.Cleanup(w.Close)
	w.must(w.Cover(tree))
	if got := w.changes(); !got[uid] || !got[""] {
		t.Fatalf("new watches gave %v; they must ask for a second reading", got)
	}
	return w, cgroups, tree
}

func (w *watched) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// write makes exactly one event.
func (w *watched) write(name, content string) {
	w.Helper()
	file, err := os.OpenFile(filepath.Join(w.root, name), os.O_WRONLY, 0)
	w.must(err)
	_, err = file.WriteString(content)
	w.must(errors.Join(err, file.Close()))
}

func (w *watched) next() string {
	w.Helper()
	select {
	case uid := <-w.changed:
		return uid
	case <-time.After(time.Minute):
		w.Fatal("no change was reported")
		return ""
	}
}

func (w *watched) changes() map[string]bool {
	w.Helper()
	got := map[string]bool{}
	for len(w.changed) > 0 {
		got[w.next()] = true
	}
	w.write("kubepods/pod"+marker+"/cpu.weight", "18")
	for uid := w.next(); uid != marker; uid = w.next() {
		got[uid] = true
	}
	return got
}

func TestWhatIsAChange(t *testing.T) {
	write := func(name, content string) func(*watched) { return func(w *watched) { w.write(name, content) } }
	mkdir := func(name string) func(*watched) {
		return func(w *watched) { w.must(os.Mkdir(filepath.Join(w.root, name), 0o755)) }
	}
	for name, c := range map[string]struct {
		do   func(*watched)
		want []string
	}{
		"a container's limit":     {write(containerDir+"/memory.max", "4096"), []string{uid}},
		"crun's leaf":             {write(containerDir+"/container/cpu.max", "999"), []string{uid}},
		"the pod's weight":        {write(podDir+"/cpu.weight", "99"), []string{uid}},
		"a new container":         {mkdir(podDir + "/another"), []string{uid}},
		"a new pod":               {mkdir(qosDir + "/podnew"), []string{"new"}},
		"a new class":             {mkdir("kubepods/besteffort"), []string{""}},
		"a limit above the pods":  {write("kubepods/memory.max", "4096"), []string{""}},
		"the same limit again":    {write(qosDir+"/memory.max", "max"), nil},
		"the weight of a class":   {write(qosDir+"/cpu.weight", "99"), nil},
		"a neighbour of kubepods": {mkdir("podman"), nil},
		"a counter that is not read": {func(w *watched) {
			w.must(os.WriteFile(filepath.Join(w.root, containerDir, "memory.events"), []byte("max 1"), 0o600))
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _, _ := watch(t)
			c.do(w)
			if got := w.changes(); len(got) != len(c.want) || (len(got) > 0 && !got[c.want[0]]) {
				t.Errorf("changed %v, want %q", got, c.want)
			}
		})
	}
}

func TestAPodThatGoesGivesUpItsWatches(t *testing.T) {
	w, cgroups, tree := watch(t)
	before, _ := w.Counts()
	w.must(os.Rename(filepath.Join(w.root, podDir), filepath.Join(w.root, "system.slice/gone")))
	cgroups.Refresh(tree, uid)
	w.must(w.CoverPod(uid, tree.Pods[uid]))
	// The directories are still there, so the kernel has dropped no watch by itself.
	w.write("system.slice/gone/cpu.weight", "99")
	if after, _ := w.Counts(); before != 7 || after != 4 || len(w.changes()) > 0 {
		t.Errorf("%d watches became %d", before, after)
	}
}

func TestAnOverflowAsksForAllPods(t *testing.T) {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	queue, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || queue > 100_000 {
		t.Skipf("the queue holds %q events, which is too many to fill", text)
	}
	w, _, _ := watch(t)
	// Nothing takes the changes meanwhile, so the Watcher is stuck. The kernel folds events that are alike.
	for range queue/2 + 1000 {
		w.write(podDir+"/cpu.weight", "18")
		w.write(containerDir+"/cpu.weight", "18")
	}
	for changed := uid; changed != ""; {
		changed = w.next()
	}
	if _, overflows := w.Counts(); overflows != 1 {
		t.Errorf("counted %d overflows", overflows)
	}
}

func TestAnOOMKillIsAChange(t *testing.T) {
	w, _, _ := watch(t)
	w.must(os.WriteFile(filepath.Join(w.root, podDir, "memory.events"), []byte("max 7\noom 1\noom_kill 1\n"), 0o644))
	if got := w.next(); got != uid {
		t.Errorf("the change is to %q", got)
	}
}
