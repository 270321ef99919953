package snapshot_test

import (
	"archive/tar"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// allocated returns how many bytes a function allocates in all, which bounds its peak from above.
func allocated(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func withPod(meta, containers string) files {
	return files{
		"cgroup/kubepods/cgroup.events": "populated 1",
		"pods.json": fmt.Sprintf(`{"metadata": {"uid": "a", "name": "web"%s}, "status": {"phase": "Running"},
			"spec": {"nodeName": "node", "containers": [%s]}}`, meta, containers),
	}
}

func TestWhatIsPastTheLimitsIsRefusedUnderAMemoryCap(t *testing.T) {
	const memoryCap = 128 << 20
	many := files{}
	for i := range 10_001 {
		many[fmt.Sprint(i, strings.Repeat("/d", 19))] = ""
	}
	withYAML := func(text string) []byte { return files{"cgroup/x/cpu.max": "", "pods.yaml": text}.pack() }
	limit := func(quantity string) []byte {
		return withPod("", `{"resources": {"limits": {"cpu": `+quantity+`}}}`).pack()
	}
	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{many.pack(), "more than 200000 files"},
		{files{}.pack(&tar.Header{Name: "pods.json", Size: 1 << 40}), "more than 256 MiB"},
		{files{"cgroup/x/cpu.max": "", "pods.json": strings.Repeat("[", 1<<20)}.pack(), "exceeded max depth"},
		{withPod("", strings.Repeat("{},", 1000)+"{}").pack(), "more than 1000 containers"},
		{withPod("", strings.Repeat("{},", 1<<20)+"{}").pack(), "larger than 3 MiB"},
		{withPod("", strings.Repeat("{},", 1<<19)+"{}").pack(), "more than 20000 objects in it"},
		{withYAML("a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 900) + "]"), "aliases expand"},
		{withYAML("a: &a [" + strings.Repeat("x", 9000) + "]\nb: &b [" + strings.Repeat("*a,", 99) + "]\nc: {<<: {d: [" + strings.Repeat("*b,", 99) + "]}}"), "aliases expand"},
		{withYAML(strings.Repeat("---\nmetadata: &a {name: "+strings.Repeat("x", 1<<16)+"}\nb: ["+strings.Repeat("*a,", 30)+"]\n", 50)), "aliases expand"},
		{limit(`"1e-999999999"`), "absurdly large or small"},
		{limit(`" E+999999999"`), "absurdly large or small"},
		{limit(`1e999999999`), "absurdly large or small"},
		{limit(`"` + strings.Repeat("9", 1<<20) + `"`), "absurdly large or small"},
	} {
		var err error
		if used := allocated(func() { _, err = verify(c.archive, "") }); err == nil || !strings.Contains(err.Error(), c.want) || used > memoryCap {
			t.Errorf("got %v after allocating %d MiB, want %q", err, used>>20, c.want)
		}
	}
}

func TestALabelMayLookLikeAHugeNumber(t *testing.T) {
	result, err := verify(withPod(`, "labels": {"commit": "12e4567"}`, "{}").pack(), "")
	if err != nil || result.Pods[0].Labels["commit"] != "12e4567" {
		t.Errorf("got %+v and %v", result, err)
	}
}

// nodeOf returns a snapshot with as many drifting pods as orphans.
func nodeOf(count int) []byte {
	f := files{"snapshot.json": fmt.Sprintf(`{"takenAt": "2026-12-25T04:00:00Z", "pods": %d}`, count)}
	var pods, containers strings.Builder
	for i := range 2 * count {
		uid := fmt.Sprint("uid-", i)
		for _, dir := range []string{"cgroup/kubepods/pod" + uid + "/", fmt.Sprintf("cgroup/kubepods/pod%s/c%d/", uid, i)} {
			f[dir+"cgroup.events"] = "populated 1"
			f[dir+"cpu.weight"] = "1"
			f[dir+"cpu.max"] = "max 100000"
			f[dir+"memory.max"] = "4096"
		}
		fmt.Fprintf(&containers, `{"status": {"id": "c%d", "state": "CONTAINER_RUNNING", "metadata": {"name": "app"},
			"labels": {"io.kubernetes.pod.uid": %q}, "resources": {"linux": {"cpuShares": "2"}}}}`, i, uid)
		if i < count {
			fmt.Fprintf(&pods, `{"metadata": {"uid": %q}, "spec": {"nodeName": "node", "containers": [{"name": "app"}]},
				"status": {"phase": "Running", "containerStatuses": [{"name": "app", "containerID": "x://c%d", "state": {"running": {}}}]}}`, uid, i)
		}
	}
	f["pods.json"] = pods.String()
	f["cri/containers.json"] = containers.String()
	return f.pack()
}

func TestMemoryGrowsInStepWithTheInput(t *testing.T) {
	cost := func(count int) uint64 {
		archive := nodeOf(count)
		return allocated(func() {
			if result := must(verify(archive, "")); len(result.Pods) != 2*count || result.Coverage.Checked != count {
				t.Fatalf("%d pods, coverage %+v", len(result.Pods), result.Coverage)
			}
		})
	}
	small := cost(100)
	large := cost(1000)
	if large > 12*small {
		t.Errorf("ten times the pods take %d bytes, up from %d", large, small)
	}
}

// BenchmarkGrowth shows the same for time.
func BenchmarkGrowth(b *testing.B) {
	for _, count := range []int{80, 800, 8000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			archive := nodeOf(count)
			for b.Loop() {
				must(verify(archive, ""))
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*2*count), "µs/pod")
		})
	}
}
