package verify

// This file has the causes of a pod that runs with no Pod object.

func (q *inquiry) staticPodWithoutMirror() (explanation, advice string, isShown bool) {
	return "This is a static pod, which kubelet runs from a manifest on the node, and it has no mirror in the API. The scheduler does not count it.",
		"Do not stop it: it may be etcd, or another part of the control plane. kubelet's log says why the mirror is refused, such as a missing namespace or an admission policy.",
		q.result.Observed.MayBeStatic()
}

func (q *inquiry) podDeleted() (explanation, advice string, isShown bool) {
	sandbox, isKnown := q.result.Observed.Sandbox()
	advice = "Check that kubelet is running. If it is, and the pod's grace period has passed, stop the sandbox with `crictl stopp`."
	if !q.finding.IsAlarm() {
		advice = "Nothing is needed if the processes end within a minute."
	}
	return "The Pod was force-deleted, or deleted while kubelet was down, and its processes still run.", advice, isKnown && sandbox.Source != ""
}
