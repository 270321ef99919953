//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// kernel is the node's cgroup files by path. It is read with grep, and shares no code with the product.
type kernel map[string]string

func (s *scenario) kernel() kernel {
	s.Helper()
	files := kernel{}
	out := s.sh("grep -rs '' /sys/fs/cgroup --include=cpu.max --include=cpu.weight --include=memory.max; true")
	for line := range strings.Lines(out) {
		at := strings.LastIndexByte(line, ':')
		files[line[:at]] = strings.TrimSpace(line[at+1:])
	}
	return files
}

// dirOf returns the deepest cgroup whose path has a container's ID.
func (k kernel) dirOf(id string) string {
	var deepest string
	for file := range k {
		if dir := path.Dir(file); strings.Contains(dir, id) && !strings.Contains(dir, "conmon") && len(dir) > len(deepest) {
			deepest = dir
		}
	}
	return deepest
}

// effective returns the lowest limits from a container's cgroup up to the root.
func (k kernel) effective(id string) actuals.Values {
	limits := actuals.Values{CPU: actuals.Unlimited[actuals.Millicores](), Memory: actuals.Unlimited[actuals.Bytes]()}
	for dir := k.dirOf(id); len(dir) > 1; dir = path.Dir(dir) {
		var quota, period float64
		if _, err := fmt.Sscan(k[dir+"/cpu.max"], &quota, &period); err == nil {
			if cpu := actuals.Of(actuals.Millicores(math.Round(1000 * quota / period))); cpu.Less(limits.CPU) {
				limits.CPU = cpu
			}
		}
		if bytes, err := strconv.ParseInt(k[dir+"/memory.max"], 10, 64); err == nil && actuals.Of(actuals.Bytes(bytes)).Less(limits.Memory) {
			limits.Memory = actuals.Of(actuals.Bytes(bytes))
		}
	}
	return limits
}

// assertMatchesKernel checks the weight and effective limits of each running container in a report.
func (s *scenario) assertMatchesKernel(result *report.Report) {
	s.Helper()
	files := s.kernel()
	for _, pod := range result.Pods {
		for _, container := range pod.Containers {
			dir := strings.TrimSuffix(files.dirOf(container.ID), "/container")
			// A container that crash-loops may have gone since.
			if !container.Checked || (dir == "" && container.Restarts > 0) {
				continue
			}
			if want := files.effective(container.ID); container.Actual.Limits != want {
				s.Errorf("%s/%s has the limits %s in the report, and %s in the kernel", pod.Name, container.Name, asJSON(container.Actual.Limits), asJSON(want))
			}
			if want := files[dir+"/cpu.weight"]; container.Cgroup.CPUWeight != want {
				s.Errorf("%s/%s has weight %s in the report, and %s in the kernel", pod.Name, container.Name, container.Cgroup.CPUWeight, want)
			}
		}
	}
}

// assertPublishedMatchesKernel checks the limits that an annotation gives for a pod's container named app.
func (s *scenario) assertPublishedMatchesKernel(published *actuals.Actuals, name string) {
	s.Helper()
	entry, _ := published.Pod(s.pod(name).UID)
	want := s.kernel().effective(s.containerID(name))
	if len(entry.Containers) != 1 || entry.Containers[0].Actual.Limits != want {
		s.Errorf("%s is published as %s, but the kernel has the limits %s", name, asJSON(entry), asJSON(want))
	}
}

// cgroups returns the directories of a pod's cgroup and of its container named app.
func (s *scenario) cgroups(name string) (pod, container string) {
	s.Helper()
	container = strings.TrimSuffix(s.kernel().dirOf(s.containerID(name)), "/container")
	if container == "" {
		s.Fatalf("%s has no cgroup", name)
	}
	return path.Dir(container), container
}

// write sets a cgroup file on the node, and in crun's leaf if there is one, behind the back of kubelet and the runtime.
func (s *scenario) write(dir, file, value string) {
	s.Helper()
	s.sh(fmt.Sprintf("cd %s && for dir in . container; do [ ! -d $dir ] || echo %s >$dir/%s || exit; done", dir, value, file))
}

const faultDir = "/run/oci-faults"

// ociWrapper stands in for the OCI runtime, and mishandles `update` for the containers named in faultDir.
const ociWrapper = `#!/bin/sh
case " $* " in *" update "*)
	for id; do :; done
	[ ! -e ` + faultDir + `/ignore-$id ] || exit 0
	[ ! -e ` + faultDir + `/fail-$id ] || { echo 'cannot write the cgroup' >&2; exit 1; }
	while [ -e ` + faultDir + `/stall-$id ]; do touch ` + faultDir + `/stalled-$id; sleep 1; done
esac
exec /usr/local/sbin/runc.real "$@"
`

const installOCIWrapper = `cd /usr/local/sbin && cat >runc.new && chmod +x runc.new &&
{ [ -e runc.real ] || cp --no-dereference runc runc.real; } && mv runc.new runc`

// updateFault is a way for the OCI runtime to mishandle updates.
type updateFault string

const (
	ignoreUpdates updateFault = "ignore"
	failUpdates   updateFault = "fail"
	stallUpdates  updateFault = "stall"
)

// breakUpdates has the OCI runtime mishandle the updates of a pod's container until mend is called.
func (s *scenario) breakUpdates(name string, fault updateFault) (mend func()) {
	s.Helper()
	file := fmt.Sprintf("%s/%s-%s", faultDir, fault, s.containerID(name))
	s.sh(fmt.Sprintf("mkdir -p %s && touch %s", faultDir, file))
	return func() { s.sh(fmt.Sprintf("rm -f %s %s/stalled-*", file, faultDir)) }
}
