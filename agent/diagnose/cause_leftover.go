package diagnose

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/verify"
)

// This file has the causes of what runs although it should have gone.

var causesOfLeftovers = []row{
	{
		"StaticPodWithoutMirror", of(actuals.Orphan), func(q *inquiry) bool { return q.pod.Observed.MayBeStatic() },
		say("This is a static pod, which kubelet runs from a manifest on the node, and it has no mirror in the API. The scheduler does not count it."),
		then(LeaveStaticPod),
	},
	{
		"PodDeleted", of(actuals.Orphan), (*inquiry).cameFromTheAPI,
		say("The Pod was force-deleted, or deleted while kubelet was down, and its processes still run."),
		(*inquiry).stopSandbox,
	},
	{
		"RunOutlivedItsExit", of(actuals.Leaked), func(q *inquiry) bool { return q.Detail == verify.EndedRun },
		say("kubelet takes this run of the container for ended, and its processes live on. They share the pod's limits, and can leave the present run too little."),
		then(KillLeakedRun),
	},
}

func (q *inquiry) cameFromTheAPI() bool {
	sandbox, _ := q.pod.Observed.Sandbox()
	return sandbox.Source != ""
}

func (q *inquiry) stopSandbox() Step {
	if q.IsAlarm() {
		return StopSandbox
	}
	return AwaitStop
}
