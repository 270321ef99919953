package verify

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kube-actuary/actuary/cgroup"
)

// handler names the pod's OCI runtime. Without a sandbox the RuntimeClass tells runtimes apart as well.
func (p *Check) handler() string {
	if sandbox, ok := p.layers.Sandbox(); ok {
		return sandbox.Handler
	}
	return ptr.Deref(p.pod.Spec.RuntimeClassName, "")
}

func (p *Check) isSandboxed() bool { return namesSandbox(p.handler()) }

func namesSandbox(name string) bool {
	return slices.ContainsFunc([]string{"runsc", "gvisor", "kata"}, func(sandbox string) bool { return strings.Contains(name, sandbox) })
}

// isHidden reports whether the container's limits are inside a sandbox: gVisor's per-container cgroups have
// none, and Kata has no such cgroups.
func (c *containerCheck) isHidden() bool {
	if c.pod.isSandboxed() {
		return true
	}
	if c.runtime != nil && c.runtime.RuntimeType != "" {
		return namesSandbox(c.runtime.RuntimeType)
	}
	// A sandbox can have any name. Where the runtime does not give the shim, a RuntimeClass and no settings must do.
	return c.pod.pod.Spec.RuntimeClassName != nil && (c.group == nil || hasKernelDefaults(*c.group))
}

func hasKernelDefaults(group cgroup.Group) bool {
	const defaultWeight cgroup.Weight = 100
	return group.CPUWeight == cgroup.Number(defaultWeight) && group.CPUMax.Quota.IsMax() && group.MemoryMax.IsMax()
}

// checkSandboxed is for a container that only its pod's cgroup holds. That takes the sandbox being in it.
func (c *containerCheck) checkSandboxed() {
	switch {
	case c.pod.cgroup.Occupancy != cgroup.Empty:
		c.add(unverifiable("", Sandboxed))
	case c.runtime == nil:
		c.raiseMissingCgroup()
	default:
		c.raiseOutside(SandboxOutside)
	}
}
