package kubelet

import (
	"cmp"
	"slices"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
)

// Quotas returns what cpu.max can hold after a limit has been written. There are two values where systemd rounds, as
// which of them stays depends on the writer's version and on who wrote last: 417m gives 41700 or 42000.
func Quotas(limit actuals.Millicores, period cgroup.Microseconds, driver cgroup.Driver) []cgroup.Microseconds {
	asked := max(quota(limit, period), minQuota)
	if driver != cgroup.Systemd {
		return []cgroup.Microseconds{asked}
	}
	perSecond := (asked*second/period + systemdStep - 1) / systemdStep * systemdStep
	return slices.Compact([]cgroup.Microseconds{asked, perSecond * period / second})
}

// Defaulted returns a template's resources as a pod of it gets them: a limit with no request is the request too.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/apis/core/v1/defaults.go
func Defaulted(resources actuals.Resources) actuals.Resources {
	resources.Requests.CPU = cmp.Or(resources.Requests.CPU, resources.Limits.CPU)
	resources.Requests.Memory = cmp.Or(resources.Requests.Memory, resources.Limits.Memory)
	return resources
}
