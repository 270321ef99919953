package writes

import (
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/kube-actuary/actuary/agent/report"
)

// identify names a process from the files in /proc. fanotify gives the ID 0 for one in another PID namespace.
func identify(proc fs.FS, pid int) report.Writer {
	if pid == 0 {
		return report.Writer{Unknown: "it is outside Actuary's PID namespace"}
	}
	groups, groupsErr := fs.ReadFile(proc, path.Join(strconv.Itoa(pid), "cgroup"))
	name, nameErr := fs.ReadFile(proc, path.Join(strconv.Itoa(pid), "comm"))
	if groupsErr != nil || nameErr != nil {
		return report.Writer{Unknown: "it ended before it could be looked up"}
	}
	writer := report.Writer{Program: strings.ToValidUTF8(strings.TrimSpace(string(name)), "?")}
	for line := range strings.Lines(string(groups)) {
		// In a cgroup namespace the line is such as 0::/../../../system.slice/tune.service.
		if group, isV2 := strings.CutPrefix(line, "0::"); isV2 {
			group = strings.TrimSuffix(strings.TrimSpace(group), " (deleted)")
			writer.Pod = podUIDIn(group)
			if writer.Pod == "" {
				writer.Unit = unitIn(group)
			}
		}
	}
	return writer
}

// podUIDIn returns the UID of the pod whose cgroup a path leads through, or "". That cgroup is named podUID,
// or kubepods-burstable-podUID.slice with underscores for dashes.
func podUIDIn(group string) string {
	// The shortest is that of a static pod, which is a hash.
	const shortestUID = 32
	for name := range strings.SplitSeq(group, "/") {
		if slice, isSlice := strings.CutSuffix(name, ".slice"); isSlice {
			name = slice[strings.LastIndexByte(slice, '-')+1:]
		}
		uid, isPod := strings.CutPrefix(name, "pod")
		isHexadecimal := strings.Trim(uid, "0123456789abcdef-_") == ""
		if isPod && isHexadecimal && len(uid) >= shortestUID {
			return strings.ReplaceAll(uid, "_", "-")
		}
	}
	return ""
}

// unitIn returns the innermost service or scope in a path, or "".
func unitIn(group string) string {
	var unit string
	for name := range strings.SplitSeq(group, "/") {
		if strings.HasSuffix(name, ".service") || strings.HasSuffix(name, ".scope") {
			unit = name
		}
	}
	return strings.Clone(unit)
}
