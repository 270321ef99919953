package hierarchy

import (
	"strings"

	"github.com/kube-actuary/actuary/cgroup"
)

// crunLeaf is the child in which crun puts a container's processes under the systemd driver.
const crunLeaf = "container"

// isKubepods recognises kubelet's top cgroup. systemd prefixes a slice's name with its parents' names,
// so kind's is kubelet-kubepods.slice.
func isKubepods(name string) bool {
	return name == "kubepods" || name == "kubepods.slice" || strings.HasSuffix(name, "-kubepods.slice")
}

func driverOf(kubepods string) cgroup.Driver {
	if strings.HasSuffix(kubepods, ".slice") {
		return cgroup.Systemd
	}
	return cgroup.Cgroupfs
}

// ownName strips from a slice's name the suffix and the parents' names.
func ownName(name string) string {
	unit, isSlice := strings.CutSuffix(name, ".slice")
	if !isSlice {
		return name
	}
	return unit[strings.LastIndexByte(unit, '-')+1:]
}

func isQoS(name string) bool {
	own := ownName(name)
	return own == "burstable" || own == "besteffort"
}

// podUID returns the UID in the name of a pod's cgroup. The systemd driver writes its dashes as underscores.
func podUID(name string) (string, bool) {
	uid, ok := strings.CutPrefix(ownName(name), "pod")
	return strings.ReplaceAll(uid, "_", "-"), ok && uid != ""
}

// podName returns the name of a pod's cgroup in the cgroup named parent.
func podName(parent, uid string) string {
	if unit, isSlice := strings.CutSuffix(parent, ".slice"); isSlice {
		return unit + "-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"
	}
	return "pod" + uid
}

// containerID returns the ID in the name of a container's or sandbox's cgroup: ID, crio-ID, or RUNTIME-ID.scope.
func containerID(name string) (string, bool) {
	if strings.HasPrefix(name, "crio-conmon-") {
		return "", false
	}
	unit := strings.TrimSuffix(name, ".scope")
	id := unit[strings.LastIndexByte(unit, '-')+1:]
	return id, id != ""
}
