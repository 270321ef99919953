package diagnose

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// The counters of a pod's cgroup show whose limit caused a kill.

var causesOfKills = []row{
	{"ContainerLimitLowered", of(actuals.KilledBelowLimit), wasImposedBy(report.AtContainer), lowered("container's"), then(StopWriter)},
	{"PodLimitLowered", of(actuals.KilledBelowLimit), wasImposedBy(report.AtPod), lowered("pod's"), then(StopWriter)},
	{
		"NodeOutOfMemory", of(actuals.KilledBelowLimit), wasImposedBy(report.AtNode),
		say("Neither the container nor its pod had reached a limit. A cgroup above the pods had, or the node had no memory left, and the kernel chose this container."),
		then(RaiseRequest),
	},
}

func wasImposedBy(level report.Level) func(*inquiry) bool {
	return func(q *inquiry) bool { return q.Kill.ImposedBy == level }
}

func lowered(whose string) text {
	return func(q *inquiry) string {
		return fmt.Sprintf("The %s own cgroup had a lower limit than was allocated. %s", whose, aboutWriter(q.Kill.Writer))
	}
}
