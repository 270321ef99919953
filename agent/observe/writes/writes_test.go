package writes

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/kube-actuary/actuary/agent/report"
)

const (
	uid      = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
	podSlice = "kubepods-burstable-pod0f1e2d3c_4b5a_6978_8796_a5b4c3d2e1f0.slice"
	podDir   = "/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/" + podSlice
)

func TestAProcessIsNamedByItsUnitOrPod(t *testing.T) {
	for groups, want := range map[string]report.Writer{
		"0::/system.slice/tune.service\n":                           {Program: "sh", Unit: "tune.service"},
		"0::/../../../system.slice/podman.service/sub (deleted)\n":  {Program: "sh", Unit: "podman.service"},
		"1:name=systemd:/a.scope\n0::/user.slice/session-3.scope\n": {Program: "sh", Unit: "session-3.scope"},
		"0::/../../" + podSlice + "/cri-containerd-abc.scope\n":     {Program: "sh", Pod: uid},
		"0::/kubepods/burstable/pod" + uid + "/abc\n":               {Program: "sh", Pod: uid},
		"0::/\n": {Program: "sh"},
	} {
		proc := fstest.MapFS{"7/comm": {Data: []byte("sh\n")}, "7/cgroup": {Data: []byte(groups)}}
		if got := identify(proc, 7); got != want {
			t.Errorf("%q gives %+v", groups, got)
		}
	}
	for _, pid := range []int{0, 8} {
		if got := identify(fstest.MapFS{}, pid); got.Unknown == "" {
			t.Errorf("process %d gives %+v", pid, got)
		}
	}
}

func TestOnlyTheSettingsOfPodsAreNoted(t *testing.T) {
	for file, want := range map[string]target{
		podDir + "/memory.max":                              {podSlice, report.MemoryLimit},
		"/host" + podDir + "/c.scope/cpu.max (deleted)":     {"c.scope", report.CPULimit},
		podDir + "/crio-c.scope/container/cpu.weight":       {"crio-c.scope", report.CPURequest},
		podDir + "/hugetlb.2MB.max":                         {podSlice, "hugepages-2Mi"},
		podDir + "/c.scope/cgroup.procs":                    {},
		"/sys/fs/cgroup/system.slice/a.service/memory.high": {},
	} {
		if got, _ := targetOf(file); got != want {
			t.Errorf("%s gives %+v", file, got)
		}
	}
}

func TestTheLogKeepsTheLastWriteAndIsBounded(t *testing.T) {
	var log Log
	for i := range 2 * maxWrites {
		log.add(Write{target: target{fmt.Sprint(i), report.CPULimit}})
		log.add(Write{target: target{podSlice, report.MemoryLimit}, Writer: report.Writer{Program: fmt.Sprint(i)}})
	}
	if last, _ := log.Last(podDir, report.MemoryLimit); last.Writer.Program != fmt.Sprint(2*maxWrites-1) || len(log.writes) != maxWrites {
		t.Errorf("the last of %d writes is %+v", len(log.writes), last)
	}
}

func TestADirectoryThatIsNoCgroupIsNotMarked(t *testing.T) {
	if log, err := Watch(t.TempDir()); err == nil {
		log.Close()
		t.Error("it marked another file system")
	}
}
