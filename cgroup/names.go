package cgroup

import (
	"path"
	"strings"
)

// Driver is the cgroup driver that kubelet runs with.
type Driver string

// The drivers.
const (
	Systemd  Driver = "systemd"
	Cgroupfs Driver = "cgroupfs"
)

// ociName returns the name of the directory that an OCI runtime makes for a cgroupsPath, which is either
// a path or systemd's SLICE:PREFIX:NAME.
func ociName(cgroupsPath string) string {
	if parts := strings.Split(cgroupsPath, ":"); len(parts) == 3 {
		return parts[1] + "-" + parts[2] + ".scope"
	}
	return path.Base(cgroupsPath)
}
