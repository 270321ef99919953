package hierarchy_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

func TestASnapshotHasTwoReadingsOfTheCPU(t *testing.T) {
	const container = "/kubepods/pod1/abc"
	mount := t.TempDir()
	write := func(name, content string) {
		file := filepath.Join(mount, container, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Error(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Error(err)
		}
	}
	write("memory.stat", "file 0\n")
	write("cpu.stat", "usage_usec 10\nnr_periods 5\nnr_throttled 1\n")
	write("container/cpu.stat", "usage_usec 10\nnr_periods 5\nnr_throttled 4\n")

	var files fs.FS
	synctest.Test(t, func(t *testing.T) {
		time.AfterFunc(time.Second, func() {
			write("cpu.stat", "usage_usec 70\nnr_periods 35\nnr_throttled 2\n")
			write("container/cpu.stat", "usage_usec 70\nnr_periods 35\nnr_throttled 30\n")
			write("cpu.pressure", "some avg10=0.00 avg60=0.00 avg300=0.00 total=900\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=800\n")
		})
		files = hierarchy.ForSnapshot(t.Context(), mount)
	})
	if listed, _ := fs.Glob(files, "kubepods/pod1/abc/cpu.r*"); len(listed) != 1 {
		t.Errorf("the directory lists %v", listed)
	}

	copied := hierarchy.OpenFS(files)
	tree, err := copied.Read(func(string) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	copied.Measure(tree.Pods["1"])
	usage := tree.Pods["1"].Usage[container]
	at := usage.EarlierCPU.At
	earlier := cgroup.CPUReading{At: at, Used: 10, Periods: 5, ThrottledPeriods: 4}
	later := cgroup.CPUReading{At: at.Add(cgroup.CPUInterval), Used: 70, Waiting: cgroup.Number[cgroup.Microseconds](800), Periods: 35, ThrottledPeriods: 30}
	if usage.EarlierCPU != earlier || usage.CPU != later {
		t.Errorf("got %+v and %+v, want %+v and %+v", usage.EarlierCPU, usage.CPU, earlier, later)
	}
}

func TestDamagedCPUReadingsAreRefused(t *testing.T) {
	for _, text := range []string{"", "1 2 3 4 5", "1 2 3 4\n1 2 3 4", "1 -2 3 4 5\n1 2 3 4 5", "9223372036854775807 2 3 4 5\n1 2 3 4 5", "a b c d e\n1 2 3 4 5"} {
		if readings, err := cgroup.ParseCPUReadings(text); err == nil {
			t.Errorf("%q gives %+v", text, readings)
		}
	}
}
