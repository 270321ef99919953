package plan

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// vpaMark is what VPA's admission controller puts on each pod that it manages.
const vpaMark = "vpaObservedContainers"

// Owner names a pod's controller.
type Owner struct {
	Namespace, APIVersion, Kind, Name string
	UID                               types.UID
}

// PodFacts is what the controller keeps of a Pod. It never changes.
//
// There can be 150,000, so what the pods of one workload have in common is kept once, behind handles.
type PodFacts struct {
	name       types.NamespacedName
	uid        types.UID
	generation int64
	// node is empty while the pod waits for the scheduler.
	node     string
	requests resources
	// moves says that the pod needs room elsewhere if its node is removed.
	moves bool
	// isDrainedDaemon says that the pod is a DaemonSet's, and that Karpenter evicts it.
	isDrainedDaemon bool
	// vpa says that VPA sizes the pod's replacement.
	vpa   bool
	owner unique.Handle[Owner]

	labels    packed
	placement packed
	// antiAffinity has the pod's required anti-affinity, which keeps other pods away too. It is the zero value if there is none.
	antiAffinity packed
	// isConstrained says that more than its size and placement limit where the pod can go.
	isConstrained bool
	// These two keep an autoscaler from evicting the pod. The time is in seconds since 1970.
	isUnsafeToEvict  bool
	undisruptedUntil int64
}

// PodOf returns what is kept of a Pod.
func PodOf(pod *corev1.Pod) *PodFacts {
	p := &PodFacts{
		name: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, uid: pod.UID, generation: pod.Generation,
		node: pod.Spec.NodeName, requests: requestsOf(pod), isConstrained: isConstrained(pod),
		isUnsafeToEvict: pod.Annotations[SafeToEvictKey] == "false", undisruptedUntil: undisruptedUntil(pod),
	}
	_, p.vpa = pod.Annotations[vpaMark]
	owner := Owner{Namespace: pod.Namespace}
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		owner = Owner{Namespace: pod.Namespace, APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
	}
	p.owner = unique.Make(owner)
	// A Node owns mirror pods and placeholders.
	endsWithNode := owner.Kind == "DaemonSet" || owner.Kind == "Node"
	p.moves = !endsWithNode && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
	p.isDrainedDaemon = owner.Kind == "DaemonSet" && isDrainedByKarpenter(pod)

	placement := corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		// A node is a domain of its own by its host name, and that domain goes with it.
		if mustSpread(spread) && spread.TopologyKey != corev1.LabelHostname {
			placement.TopologySpreadConstraints = append(placement.TopologySpreadConstraints, corev1.TopologySpreadConstraint{TopologyKey: spread.TopologyKey})
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		placement.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	if hasRequiredAntiAffinity(pod) {
		affinity := &corev1.Affinity{PodAntiAffinity: pod.Spec.Affinity.PodAntiAffinity}
		p.antiAffinity = pack(corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace}, Spec: corev1.PodSpec{Affinity: affinity}})
	}
	p.placement = pack(corev1.PodTemplateSpec{Spec: placement})
	p.labels = pack(corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}})
	return p
}

func mustSpread(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.DoNotSchedule
}

func hasRequiredAntiAffinity(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

func hasRequiredAffinity(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

// isConstrained reports whether it takes more than nodes and pods to judge where the pod can go.
func isConstrained(pod *corev1.Pod) bool {
	spec := &pod.Spec
	byOtherPods := hasRequiredAffinity(pod) || hasRequiredAntiAffinity(pod) || slices.ContainsFunc(spec.TopologySpreadConstraints, mustSpread)
	byPorts := slices.ContainsFunc(spec.Containers, hasHostPort) || slices.ContainsFunc(spec.InitContainers, hasHostPort)
	byDevices := slices.ContainsFunc(spec.Volumes, isAttached) || len(spec.ResourceClaims) > 0
	byScheduler := spec.SchedulingGroup != nil || (spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName)
	return byOtherPods || byPorts || byDevices || byScheduler
}

func hasHostPort(container corev1.Container) bool {
	return slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
}

// isAttached reports whether a volume is of any kind but those that the scheduler ignores.
func isAttached(volume corev1.Volume) bool {
	source := volume.VolumeSource
	fromAPI := source.ConfigMap != nil || source.Secret != nil || source.Projected != nil || source.DownwardAPI != nil
	anywhere := source.EmptyDir != nil || source.HostPath != nil || source.Image != nil || source.NFS != nil || source.CSI != nil
	return !fromAPI && !anywhere
}

// packed is part of a pod in its protobuf form, which is small, and equal for equal values.
type packed unique.Handle[string]

func pack(part corev1.PodTemplateSpec) packed {
	// Encoding a generated type cannot fail.
	data, _ := part.Marshal()
	return packed(unique.Make(string(data)))
}

func (p packed) unpack() *corev1.Pod {
	var part corev1.PodTemplateSpec
	// The data is what pack encoded.
	_ = part.Unmarshal([]byte(unique.Handle[string](p).Value()))
	return &corev1.Pod{ObjectMeta: part.ObjectMeta, Spec: part.Spec}
}
