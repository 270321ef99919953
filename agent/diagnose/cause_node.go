package diagnose

import (
	"fmt"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// This file has the causes that lie in how a node is set up.

var causesInTheNode = []row{
	{"WrongCgroupDriver", of(actuals.OutsidePodCgroup), (*diagnosis).hasWrongDriver, (*diagnosis).wrongDriver, (*diagnosis).stepForDriver},
	{
		"NoPodCgroups", of(actuals.Unverifiable), hasDetail(verify.NoPodCgroups),
		say("kubelet runs with cgroupsPerQOS: false. Pods then have no cgroups, so neither their limits nor the node's allocatable are enforced."),
		then(EnablePodCgroups),
	},
	{
		"KubeletIsNewer", of(actuals.Unverifiable), hasDetail(verify.KubeletIsNewer),
		say("Actuary is older than this kubelet, which may have chosen the value by a new rule."),
		then(UpgradeActuary),
	},
}

// hasWrongDriver goes by the path that the runtime gives, in systemd's form SLICE:PREFIX:ID. An OCI runtime that is not
// set up for systemd takes that for a name.
func (d *diagnosis) hasWrongDriver() bool {
	return strings.Count(d.Path, ":") == 2 && d.pod.Observed.Cgroup.Occupancy == cgroup.Empty
}

func (d *diagnosis) handler() string {
	sandbox, _ := d.pod.Observed.Sandbox()
	return sandbox.Handler
}

func (d *diagnosis) wrongDriver() string {
	handler := "The default runtime handler"
	if d.handler() != "" {
		handler = fmt.Sprintf("The runtime handler %q", d.handler())
	}
	return handler + " does not use kubelet's cgroup driver, which is systemd. " +
		"It runs the pod outside the pod's cgroup, where neither the pod's limits nor the node's allocatable hold it."
}

// stepForDriver goes by containerd's name for the shim, as each shim has its own option, and else by the handler's name.
func (d *diagnosis) stepForDriver() Step {
	shim := d.run.Runtime.RuntimeType
	names := func(word string) bool {
		return strings.Contains(shim, word) || (shim == "" && strings.Contains(d.handler(), word))
	}
	switch {
	case crio.Runs(d.run.Status):
		return SetRuntimesDriver
	case names("runsc"), names("gvisor"):
		return SetRunscSystemdCgroup
	case names("runc"), shim == "" && d.handler() == "":
		return SetSystemdCgroup
	default:
		return SetRuntimesDriver
	}
}
