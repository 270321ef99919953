package hierarchy_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/utils/cpuset"

	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

const (
	uid = "5b6a3d0d-bf3e-4c45-95ad-e55e141ef37b"
	id  = "79329c9c371bbd41c4114d8ddcdd95524d943f55e940c8b0dd2c289ab8115281"
)

// copyOf returns a hierarchy with the given cgroups and their ancestors.
func copyOf(dirs ...string) fstest.MapFS {
	files := fstest.MapFS{"cgroup.controllers": {}}
	for _, dir := range dirs {
		for ; dir != "."; dir = path.Dir(dir) {
			for name, content := range map[string]string{
				"cgroup.events": "populated 1\nfrozen 0\n", "cpu.weight": "17\n", "cpu.max": "max 100000\n", "memory.max": "max\n",
			} {
				files[dir+"/"+name] = &fstest.MapFile{Data: []byte(content)}
			}
		}
	}
	return files
}

func read(t *testing.T, files fs.FS) *cgroup.Tree {
	t.Helper()
	tree, err := hierarchy.OpenFS(files).Read(func(found string) bool { return found == uid })
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestLayouts(t *testing.T) {
	unit := strings.ReplaceAll(uid, "-", "_")
	burstable := "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + unit + ".slice/"
	for _, c := range []struct {
		name, container string
		driver          cgroup.Driver
		ancestors       int
	}{
		{"containerd", burstable + "cri-containerd-" + id + ".scope", cgroup.Systemd, 2},
		{"CRI-O", burstable + "crio-" + id + ".scope", cgroup.Systemd, 2},
		{"cri-dockerd", burstable + "docker-" + id + ".scope", cgroup.Systemd, 2},
		{"Guaranteed", "kubepods.slice/kubepods-pod" + unit + ".slice/cri-containerd-" + id + ".scope", cgroup.Systemd, 2},
		{"kind", "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" + unit + ".slice/cri-containerd-" + id + ".scope", cgroup.Systemd, 3},
		{"cgroupfs", "kubepods/besteffort/pod" + uid + "/" + id, cgroup.Cgroupfs, 2},
		{"CRI-O on cgroupfs", "kubepods/pod" + uid + "/crio-" + id, cgroup.Cgroupfs, 2},
		{"a deep custom root", "user.slice/user-1.slice/k3s.service/kubepods/pod" + uid + "/" + id, cgroup.Cgroupfs, 5},
	} {
		t.Run(c.name, func(t *testing.T) {
			cgroups := hierarchy.OpenFS(copyOf(c.container, path.Dir(c.container)+"/crio-conmon-"+id+".scope", "system.slice/ssh.service"))
			tree, err := cgroups.Read(func(string) bool { return true })
			if err != nil {
				t.Fatal(err)
			}
			first := tree.Pods[uid]
			if cgroups.Refresh(tree, uid); tree.Pods[uid] == first || !reflect.DeepEqual(tree.Pods[uid], first) {
				t.Errorf("the pod is %+v, and read again %+v", first, tree.Pods[uid])
			}
			pod := tree.Pods[uid]
			if len(tree.Pods) != 1 || pod == nil || len(pod.Containers) != 1 {
				t.Fatalf("found %+v", tree.Pods)
			}
			if got := pod.Container(id, "").Path; got != "/"+c.container || tree.Driver != c.driver || len(tree.Node) != c.ancestors {
				t.Errorf("container %s, driver %s, %d ancestors", got, tree.Driver, len(tree.Node))
			}
		})
	}
}

func TestEveryFileIsRead(t *testing.T) {
	scope := "kubepods/pod" + uid + "/" + id
	files := copyOf(scope + "/container")
	for name, content := range map[string]string{
		"cpu.max": "41700 50000", "cpu.max.burst": "200", "cpuset.cpus": "0-2,8", "memory.max": "4096", "memory.high": "max",
		"memory.low": "8192", "memory.min": "0", "memory.swap.max": "12288", "cgroup.events": "populated 0\nfrozen 0",
	} {
		files[scope+"/container/"+name] = &fstest.MapFile{Data: []byte(content + "\n")}
	}
	container := read(t, files).Pods[uid].Containers[id]
	bytes := cgroup.Number[cgroup.Bytes]
	want := cgroup.Group{
		Path: "/" + scope + "/container", Occupancy: cgroup.Empty, CPUWeight: cgroup.Number[cgroup.Weight](17),
		CPUMax:   cgroup.Bandwidth{Quota: cgroup.Number[cgroup.Microseconds](41700), Period: 50000},
		CPUBurst: cgroup.Number[cgroup.Microseconds](200), MemoryMax: bytes(4096), MemoryHigh: cgroup.Max[cgroup.Bytes](),
		MemoryLow: bytes(8192), MemoryMin: bytes(0), SwapMax: bytes(12288), CPUs: container.Leaf.CPUs,
	}
	if *container.Leaf != want || !want.CPUs.Equals(cpuset.New(0, 1, 2, 8)) {
		t.Errorf("got %+v\nwant %+v", *container.Leaf, want)
	}
	if !container.SwapMax.IsAbsent() || container.CPUs != nil || container.Err != nil {
		t.Errorf("optional files that are missing should be absent: %+v", container.Group)
	}
}

func TestACgroupRootThatIsNamedKubepods(t *testing.T) {
	tree := read(t, copyOf("kubepods", "kubepods/kubepods", "kubepods/kubepods/burstable", "kubepods/kubepods/burstable/poda"))
	if tree.Pods["a"] == nil || tree.Node[0].Path != "/kubepods/kubepods" {
		t.Errorf("found the pods %v under %s", tree.Pods, tree.Node[0].Path)
	}
}

func TestAnIdleCgroup(t *testing.T) {
	for _, c := range []struct {
		weight, idle string
		want         bool
	}{{"1", "1", true}, {"0", "1", true}, {"1", "0", false}} {
		files := copyOf("kubepods", "kubepods/poda")
		files["kubepods/poda/cpu.weight"] = &fstest.MapFile{Data: []byte(c.weight)}
		files["kubepods/poda/cpu.idle"] = &fstest.MapFile{Data: []byte(c.idle)}
		if got := read(t, files).Pods["a"].CPUIdle; got != c.want {
			t.Errorf("%+v gives %t", c, got)
		}
	}
}

func TestOnlyAChildWithAllTheProcessesEnclosesAContainer(t *testing.T) {
	const container = "kubepods/poda/id"
	files := copyOf("kubepods", "kubepods/poda", container, container+"/app", container+"/app/x", container+"/app/y", container+"/idle")
	files[container+"/idle/cgroup.events"] = &fstest.MapFile{Data: []byte("populated 0")}
	nested := read(t, files).Pods["a"].Containers["id"].Nested
	if len(nested.Groups) != 4 || len(nested.Enclosing) != 1 || nested.Enclosing[0].Path != "/"+container+"/app" {
		t.Errorf("got %+v", nested)
	}
}

func TestTheTreeWithOurPodsIsChosen(t *testing.T) {
	ours := "z/kubepods/pod" + uid
	files := copyOf(ours+"/"+id+"/kubepods/podnested", "kubepods/podother", "a/kubepods/pod"+uid)
	files["a/kubepods/pod"+uid+"/cgroup.events"].Data = []byte("populated 0\n")
	if tree := read(t, files); len(tree.Pods) != 1 || tree.Pods[uid].Path != "/"+ours {
		t.Errorf("found %+v", tree.Pods)
	}
}

func TestACgroupsPathSelectsOnlyAmongThePodsChildren(t *testing.T) {
	pod := read(t, copyOf("kubepods/pod"+uid+"/custom-name.scope", "secret")).Pods[uid]
	for cgroupsPath, found := range map[string]bool{"x.slice:custom:name": true, "/a/custom-name.scope": true, "../../../secret": false, "/secret": false, "..": false} {
		if got := pod.Container(id, cgroupsPath); (got != nil) != found {
			t.Errorf("%s gives %+v", cgroupsPath, got)
		}
	}
}

func TestNodesThatCannotBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		cgroups *hierarchy.Hierarchy
		want    error
	}{
		"v1":          {hierarchy.OpenFS(fstest.MapFS{"memory/kubepods/memory.limit_in_bytes": {}}), hierarchy.ErrV1},
		"hybrid":      {hierarchy.OpenFS(fstest.MapFS{"unified/cgroup.controllers": {}, "unified/kubepods/x": {}}), hierarchy.ErrV1},
		"not a node":  {hierarchy.OpenFS(copyOf("system.slice")), hierarchy.ErrNoKubepods},
		"not mounted": {hierarchy.Open("/no/such/directory"), fs.ErrNotExist},
		"denied":      {hierarchy.OpenFS(faulty{copyOf("kubepods/pod" + uid), "kubepods", fs.ErrPermission}), fs.ErrPermission},
	} {
		if _, err := c.cgroups.Read(func(string) bool { return true }); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// faulty fails to open what is at or under a path, which its parent still lists.
type faulty struct {
	files fs.FS
	path  string
	err   error
}

func (f faulty) Open(name string) (fs.File, error) {
	if strings.HasPrefix(name, f.path) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: f.err}
	}
	return f.files.Open(name)
}

func TestACgroupThatGoesInMidReadIsNoError(t *testing.T) {
	pod := "kubepods/pod" + uid
	for _, err := range []error{syscall.ENOENT, syscall.ENODEV} {
		if found := read(t, faulty{copyOf(pod + "/" + id), pod + "/" + id, err}).Pods[uid]; len(found.Containers) != 0 || found.Err != nil {
			t.Errorf("%v on a container: %+v", err, found)
		}
		if found := read(t, faulty{copyOf(pod + "/" + id), pod, err}).Pods; len(found) != 0 {
			t.Errorf("%v on a pod: %+v", err, found)
		}
	}
}

func TestABadFileIsNamedAndAbsent(t *testing.T) {
	for file, content := range map[string]string{"cpu.max": "50000 0", "cpu.weight": "-1", "memory.max": "", "cpuset.cpus": "0-999999999"} {
		files := copyOf("kubepods/pod" + uid)
		files["kubepods/pod"+uid+"/"+file] = &fstest.MapFile{Data: []byte(content)}
		pod := read(t, files).Pods[uid]
		if pod.Err == nil || !strings.Contains(pod.Err.Error(), uid+"/"+file) {
			t.Errorf("%s with %q: error %v", file, content, pod.Err)
		}
	}
}

func TestTheTreeIsTheSameFromADirectoryAndACopy(t *testing.T) {
	// The kernel lists this many in several parts.
	const containers = 120
	pod := "kubepods/pod" + uid
	dirs := []string{pod + "/crun/container/init.scope", pod + "/systemd/init.scope"}
	for i := range containers {
		dirs = append(dirs, fmt.Sprintf("%s/%064d", pod, i))
	}
	files := copyOf(dirs...)
	for _, dir := range []string{"kubepods", pod, pod + "/crun", pod + "/crun/container"} {
		files[dir+"/hugetlb.2MB.max"] = &fstest.MapFile{Data: []byte("4194304\n")}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	got, err := hierarchy.Open(dir).Read(func(string) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	if want := read(t, files); len(want.Pods[uid].Containers) != len(dirs) || !reflect.DeepEqual(got, want) {
		t.Errorf("the directory gives %+v, and the copy %+v", got.Pods[uid], want.Pods[uid])
	}
}

func TestUsageIsTheSameFromADirectoryAndACopy(t *testing.T) {
	files := copyOf("kubepods")
	dir := t.TempDir()
	for name, content := range map[string]string{
		"memory.current": "9000\n", "memory.stat": "anon 1000\nfile 8000\nshmem 3000\n",
		"memory.events": "oom 4\noom_kill 3\n", "cpu.stat": "usage_usec 1\nnr_periods 50\nnr_throttled 7\n",
	} {
		files["kubepods/"+name] = &fstest.MapFile{Data: []byte(content)}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	want := cgroup.Usage{Memory: 9000, FileCache: 5000, SharedMemory: 3000, OOMKills: 3, Periods: 50, ThrottledPeriods: 7}
	for _, cgroups := range []*hierarchy.Hierarchy{hierarchy.Open(dir), hierarchy.OpenFS(files)} {
		pod := &cgroup.PodGroups{Group: cgroup.Group{Path: "/kubepods"}, Containers: map[string]*cgroup.Container{"gone": {Group: cgroup.Group{Path: "/gone"}}}}
		cgroups.Measure(pod)
		if diff := cmp.Diff(map[string]cgroup.Usage{"/kubepods": want}, pod.Usage, cmpopts.IgnoreTypes(cgroup.CPUReading{})); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

// FuzzFiles checks that whatever a file holds, it is either refused or printed back in a form that reads the same.
func FuzzFiles(f *testing.F) {
	for _, seed := range []string{"max", "max 100000", "41700 100000", "4096", "0-3,8", "populated 1", "", "9223372036854775808", "1-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		with := func(cpu, memory, cpus string) *cgroup.PodGroups {
			files := copyOf("kubepods/pod" + uid)
			for name, text := range map[string]string{"cpu.max": cpu, "memory.max": memory, "cpuset.cpus": cpus, "cpu.weight": content, "cgroup.events": content} {
				files["kubepods/pod"+uid+"/"+name] = &fstest.MapFile{Data: []byte(text)}
			}
			return read(t, files).Pods[uid]
		}
		first := with(content, content, content)
		if second := with(first.CPUMax.String(), first.MemoryMax.String(), ""); second.CPUMax != first.CPUMax || second.MemoryMax != first.MemoryMax {
			t.Errorf("%q reads as %+v, and then as %+v", content, first.Group, second.Group)
		}
	})
}

// FuzzNames checks that no name of a cgroup, and no UID or path from outside, selects a cgroup that is no pod's.
func FuzzNames(f *testing.F) {
	f.Add("kubepods-pod1_2.slice", "x/../../secret")
	f.Add("pod1", "1")
	f.Fuzz(func(t *testing.T, name, outside string) {
		if !fs.ValidPath(name) || name == "." {
			return
		}
		cgroups := hierarchy.OpenFS(copyOf("kubepods/"+name, "secret"))
		tree, err := cgroups.Read(func(string) bool { return true })
		if err != nil {
			return
		}
		cgroups.Refresh(tree, outside)
		for _, pod := range tree.Pods {
			container := pod.Container(outside, outside)
			if !strings.HasPrefix(pod.Path, "/kubepods/") || (container != nil && path.Dir(container.Path) != pod.Path) {
				t.Errorf("selected %s, and in it %+v", pod.Path, container)
			}
		}
	})
}

func TestACgroupAmongThePodsThatIsNoPodsIsAStray(t *testing.T) {
	tree := read(t, copyOf("kubepods/pod"+uid, "kubepods/burstable/pod"+uid, "kubepods/tuner", "kubepods/burstable/debug"))
	if len(tree.Pods) != 1 || len(tree.Strays) != 3 {
		t.Errorf("got the pods %v, and the strays %v", tree.Pods, tree.Strays)
	}
}

func TestAPodsOOMCountersTellItsOwnLimitFromThoseBelow(t *testing.T) {
	files := copyOf("kubepods/pod" + uid)
	for name, content := range map[string]string{"memory.events": "max 9\noom 3\noom_kill 2\n", "memory.events.local": "oom 1\noom_kill 0\n", "memory.peak": "4096\n"} {
		files["kubepods/pod"+uid+"/"+name] = &fstest.MapFile{Data: []byte(content)}
	}
	if got, want := read(t, files).Pods[uid].OOM, (cgroup.OOM{Kills: 2, AtPod: 1, Below: 2, Peak: 4096}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
