package kubelet

import (
	"cmp"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
)

// Quota returns the quota that kubelet asks for.
func Quota(limit actuals.Millicores, period cgroup.Microseconds) cgroup.Microseconds {
	return max(quota(limit, period), minQuota)
}

// SystemdQuota returns a quota as systemd stores it: 41700 of 100000 becomes 42000.
func SystemdQuota(asked, period cgroup.Microseconds) cgroup.Microseconds {
	return systemdQuotaPerSecond(asked, period) * period / second
}

func systemdQuotaPerSecond(asked, period cgroup.Microseconds) cgroup.Microseconds {
	return (asked*second/period + systemdStep - 1) / systemdStep * systemdStep
}

// Defaulted returns a template's resources as a pod of it gets them: a limit with no request is the request too.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/apis/core/v1/defaults.go
func Defaulted(resources actuals.Resources) actuals.Resources {
	resources.Requests.CPU = cmp.Or(resources.Requests.CPU, resources.Limits.CPU)
	resources.Requests.Memory = cmp.Or(resources.Requests.Memory, resources.Limits.Memory)
	return resources
}
