package diagnose

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/verify"
)

// This file has the causes of what runs although it should have gone.

var causesOfLeftovers = []row{
	{
		"StaticPodReplaced", of(actuals.Orphan), func(d *diagnosis) bool { return d.pod.Past.Neighbours.HasNewerGeneration },
		say("This is an earlier generation of a static pod. Its manifest has changed, and kubelet has started the new pod without stopping this one."),
		then(StopOlderGeneration),
	},
	{
		"StaticPodWithoutMirror", of(actuals.Orphan), func(d *diagnosis) bool { return d.pod.Observed.MayBeStatic() },
		say("This is a static pod, which kubelet runs from a manifest on the node, and it has no mirror in the API. The scheduler does not count it."),
		then(LeaveStaticPod),
	},
	{
		"PodDeleted", of(actuals.Orphan), (*diagnosis).cameFromTheAPI,
		say("The Pod was force-deleted, or deleted while kubelet was down, and its processes still run."),
		(*diagnosis).stopSandbox,
	},
	{
		"RunOutlivedItsExit", of(actuals.Leaked), hasDetail(verify.EndedRun),
		say("kubelet takes this run of the container for ended, and its processes live on. They share the pod's limits, and can leave the present run too little."),
		then(KillLeakedRun),
	},
}

func (d *diagnosis) cameFromTheAPI() bool {
	sandbox, _ := d.pod.Observed.Sandbox()
	return sandbox.Source != ""
}

func (d *diagnosis) stopSandbox() Step {
	if d.IsAlarm() {
		return StopSandbox
	}
	return AwaitStop
}
