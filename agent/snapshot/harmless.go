package snapshot

import (
	"regexp"
	"strings"
	"sync"
)

// harmlessWords has the words that Kubernetes, the runtimes and the kernel chose, and that an anonymized snapshot keeps.
// The judge can go by no other, so a new rule that looks for a word needs it here.
var harmlessWords = sync.OnceValue(func() map[string]bool {
	const (
		pods = `v1 Pod Node apps batch ReplicaSet StatefulSet DaemonSet Job ReplicationController resize Update
			Pending Running Succeeded Failed Unknown Guaranteed Burstable BestEffort True False
			Always OnFailure Never NotRequired RestartContainer Restart RestartAllContainers In NotIn Memory
			Ready ContainersReady Initialized PodScheduled PodReadyToStartContainers DisruptionTarget SchedulerEvaluationCompleted PreemptionByScheduler
			PodResizePending PodResizeInProgress Proposed InProgress Deferred Infeasible actuary Enforced
			Error Completed OOMKilled CrashLoopBackOff ContainerCreating PodInitializing ContainerStatusUnknown StartError`
		resources   = `cpu memory pods hugepages ephemeral storage high low min max swap oom group`
		annotations = `kubernetes io config mirror karpenter sh do not disrupt quota shared resources workload openshift
			disable enable true vpaObservedContainers vpaUpdates vpaInPlaceUpdated vpaCpuStartupBoost startup boost autoscaling k8s x`
		cgroups  = `kubepods kubelet burstable besteffort slice scope service system init container conmon`
		runtimes = `cri containerd crio o docker dockerd runc crun runsc gvisor kata v2 api file http amd64 arm64`
		writers  = `systemd bash crictl koordlet tuned`
	)
	words := map[string]bool{}
	for _, list := range []string{pods, resources, annotations, cgroups, runtimes, writers} {
		for word := range strings.FieldsSeq(list) {
			words[word] = true
		}
	}
	return words
})

// Each of these finds the harmless part of one kind of value.
var (
	// versionPattern leaves out a suffix such as -acme.3.
	versionPattern = regexp.MustCompile(`^((containerd|cri-o|docker)://)?v?[0-9]+(\.[0-9]+){1,2}(-(alpha|beta|rc)\.[0-9]+)?`)
	// numbersPattern is for a list of CPUs, or a cgroup file's value.
	numbersPattern = regexp.MustCompile(`^([-, 0-9]|max)*$`)
	// sizedPattern is for an annotation's value that says what VPA sized.
	sizedPattern = regexp.MustCompile(`^(cpu request|memory request|, )*$`)
)
