package cadvisor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kube-actuary/actuary/test/internal/fakenode"
)

const mount = "/sys/fs/cgroup"

// realKernel is a fakenode.Kernel on the machine's own cgroups. The machine is thrown away afterwards.
func realKernel(dir string, settings fakenode.Settings) error {
	_, below, _ := strings.Cut(dir, mount)
	dir = mount + below
	_, statErr := os.Stat(dir)
	err := makeCgroup(dir)
	if strings.HasPrefix(filepath.Base(dir), "pod") {
		err = errors.Join(err, forbidHugePages(dir))
	}
	for name, content := range settings {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0))
	}
	if err != nil || statErr == nil || !strings.HasPrefix(filepath.Base(filepath.Dir(dir)), "pod") {
		return err
	}
	group, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer group.Close()
	sleep := exec.Command("sleep", "3600") //nolint:noctx // It must outlast the call.
	sleep.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
	return errors.Join(sleep.Start(), sleep.Process.Release())
}

// forbidHugePages does what kubelet does for a pod that asks for none.
func forbidHugePages(dir string) error {
	files, err := filepath.Glob(filepath.Join(dir, "hugetlb.*B.max"))
	for _, file := range files {
		err = errors.Join(err, os.WriteFile(file, []byte("0"), 0))
	}
	return err
}

func makeCgroup(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	parent := filepath.Dir(dir)
	if err := makeCgroup(parent); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte("+cpuset +cpu +hugetlb +io +memory +pids"), 0), os.Mkdir(dir, 0o755))
}
