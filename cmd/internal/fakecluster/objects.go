package fakecluster

import (
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// This file shows the model as objects of the API.

const replicaSetName = Name + "-abc"

func (c *Cluster) release() string { return fmt.Sprintf("v1.%d.0", c.Minor) }

func listOf(cpu, memory int64) corev1.ResourceList {
	list := corev1.ResourceList{}
	if cpu > 0 {
		list[corev1.ResourceCPU] = *resource.NewMilliQuantity(cpu, resource.DecimalSI)
	}
	if memory > 0 {
		list[corev1.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
	}
	return list
}

func (s Size) requirements() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: listOf(s.CPURequest, s.MemoryRequest), Limits: listOf(s.CPULimit, s.MemoryLimit)}
}

func sizesIn(spec corev1.PodSpec) []Size {
	var sizes []Size
	for _, container := range spec.Containers {
		requests := container.Resources.Requests
		limits := container.Resources.Limits
		sizes = append(sizes, Size{requests.Cpu().MilliValue(), limits.Cpu().MilliValue(), requests.Memory().Value(), limits.Memory().Value()})
	}
	return sizes
}

func selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": Name}}
}

func (c *Cluster) templateOf(sizes []Size) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector().MatchLabels}, Spec: corev1.PodSpec{Priority: &c.Workload.Priority}}
	for i, size := range sizes {
		container := corev1.Container{Name: containerName(i), Resources: size.requirements()}
		if c.Workload.RestartsToResize {
			container.ResizePolicy = []corev1.ContainerResizePolicy{
				{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}, {ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer},
			}
		}
		template.Spec.Containers = append(template.Spec.Containers, container)
	}
	return template
}

func ownedBy(kind Kind, name string) []metav1.OwnerReference {
	version := "apps/v1"
	if kind == Job {
		version = "batch/v1"
	}
	return []metav1.OwnerReference{{APIVersion: version, Kind: string(kind), Name: name, UID: types.UID(name), Controller: new(true)}}
}

// ownerObject returns the workload or its ReplicaSet, or nil.
func (c *Cluster) ownerObject(resource, name string) runtime.Object {
	w := c.Workload
	meta := metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: types.UID(name)}
	template := c.templateOf(w.Template)
	replicas := new(int32(w.Replicas))
	switch {
	case w.Kind == Deployment && resource == "replicasets" && name == replicaSetName:
		meta.OwnerReferences = ownedBy(Deployment, Name)
		return &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: replicas, Selector: selector(), Template: template}}
	case name != Name:
		return nil
	case w.Kind == Deployment && resource == "deployments":
		if w.Paused != nil {
			template = c.templateOf(w.Paused)
		}
		return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector(), Template: template}}
	case w.Kind == StatefulSet && resource == "statefulsets":
		return &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector(), Template: template}}
	case w.Kind == DaemonSet && resource == "daemonsets":
		status := appsv1.DaemonSetStatus{DesiredNumberScheduled: *replicas}
		return &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector(), Template: template}, Status: status}
	case w.Kind == Job && resource == "jobs":
		return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Selector: selector(), Template: template}}
	default:
		return nil
	}
}

func (c *Cluster) podObject(pod *Pod) *corev1.Pod {
	template := c.templateOf(pod.Spec)
	object := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Namespace, Name: pod.Name, UID: types.UID(pod.UID), Generation: pod.generation, ResourceVersion: strconv.Itoa(pod.version), Labels: template.Labels,
			ManagedFields: []metav1.ManagedFieldsEntry{{Subresource: "resize", Time: new(metav1.NewTime(pod.changedAt))}},
		},
		Spec:   template.Spec,
		Status: corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, ObservedGeneration: pod.observed, Conditions: c.conditionsOf(pod)},
	}
	object.Spec.NodeName = pod.Node.Name
	if isGuaranteed(pod.Spec) {
		object.Status.QOSClass = corev1.PodQOSGuaranteed
	}
	if kind := c.Workload.Kind; kind == Deployment {
		object.OwnerReferences = ownedBy("ReplicaSet", replicaSetName)
	} else if kind != Bare {
		object.OwnerReferences = ownedBy(kind, Name)
	}
	for i, container := range pod.Containers {
		status := corev1.ContainerStatus{
			Name: container.Name, ContainerID: fmt.Sprint("containerd://", pod.UID, container.Name, container.restarts), RestartCount: container.restarts,
			AllocatedResources: pod.allocated[i].requirements().Requests, Resources: new(container.actuated.requirements()),
		}
		if c.isRunning(container) {
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(container.startedAt)}
		} else {
			status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		}
		object.Status.ContainerStatuses = append(object.Status.ContainerStatuses, status)
	}
	return object
}

func (c *Cluster) conditionsOf(pod *Pod) []corev1.PodCondition {
	var conditions []corev1.PodCondition
	add := func(kind corev1.PodConditionType, said condition) {
		conditions = append(conditions, corev1.PodCondition{
			Type: kind, Status: said.status, Reason: said.reason, Message: said.message, ObservedGeneration: said.generation, LastTransitionTime: metav1.NewTime(pod.changedAt),
		})
	}
	if c.IsReady(pod) {
		add(corev1.PodReady, condition{status: corev1.ConditionTrue})
	}
	if pod.isDeferred {
		add(corev1.PodResizePending, condition{corev1.ConditionTrue, corev1.PodReasonDeferred, "Node didn't have enough resource: cpu", pod.observed})
	}
	if pod.isBlocked {
		add(corev1.PodResizeInProgress, condition{corev1.ConditionTrue, corev1.PodReasonError, "cannot decrease memory limits: below current usage", pod.observed})
	} else if pod.isActuating() {
		add(corev1.PodResizeInProgress, condition{status: corev1.ConditionTrue, generation: pod.observed})
	}
	if pod.condition.status != "" {
		add(actuals.EnforcedCondition, pod.condition)
	}
	return conditions
}

// allPods has the workload's, the fillers and the agents.
func (c *Cluster) allPods() []*corev1.Pod {
	var all []*corev1.Pod
	for _, pod := range c.Pods {
		all = append(all, c.podObject(pod))
	}
	other := func(namespace, name string, node *Node, cpu int64, labels map[string]string) {
		all = append(all, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name + "-" + node.Name, UID: types.UID(name + node.Name), Labels: labels},
			Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: name, Resources: Size{CPURequest: cpu}.requirements()}}},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning},
		})
	}
	for _, node := range c.Nodes {
		if node.Filler > 0 {
			other("others", "filler", node, node.Filler, nil)
		}
		if c.IsInstalled {
			other("actuary", "agent", node, 0, map[string]string{"app.kubernetes.io/name": "actuary", "app.kubernetes.io/component": "agent"})
		}
	}
	return all
}

func (c *Cluster) nodeObject(node *Node) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Annotations: c.annotationOf(node)},
		Status: corev1.NodeStatus{
			Allocatable: listOf(node.CPU, 1<<40), NodeInfo: corev1.NodeSystemInfo{KubeletVersion: c.release()},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func (c *Cluster) budgets() *policyv1.PodDisruptionBudgetList {
	list := &policyv1.PodDisruptionBudgetList{}
	if c.MinAvailable > 0 {
		healthy, desired := int32(c.readyPods()), int32(c.MinAvailable)
		list.Items = append(list.Items, policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: Name}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector()},
			Status: policyv1.PodDisruptionBudgetStatus{CurrentHealthy: healthy, DesiredHealthy: desired, DisruptionsAllowed: max(healthy-desired, 0)},
		})
	}
	return list
}

// discovery returns what the server says of its types at a path, or nil.
func discovery(path string) runtime.Object {
	resources := map[string][]metav1.APIResource{
		"v1": {{Name: "pods", Kind: "Pod", Namespaced: true}, {Name: "nodes", Kind: "Node"}},
		"apps/v1": {
			{Name: "deployments", Kind: "Deployment", Namespaced: true, ShortNames: []string{"deploy"}}, {Name: "replicasets", Kind: "ReplicaSet", Namespaced: true},
			{Name: "statefulsets", Kind: "StatefulSet", Namespaced: true}, {Name: "daemonsets", Kind: "DaemonSet", Namespaced: true},
		},
		"batch/v1": {{Name: "jobs", Kind: "Job", Namespaced: true}},
	}
	groups := &metav1.APIGroupList{}
	for _, name := range []string{"apps", "batch"} {
		version := metav1.GroupVersionForDiscovery{GroupVersion: name + "/v1", Version: "v1"}
		groups.Groups = append(groups.Groups, metav1.APIGroup{Name: name, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version})
	}
	for version, list := range resources {
		if slices.Contains([]string{"/api/" + version, "/apis/" + version}, path) {
			return &metav1.APIResourceList{GroupVersion: version, APIResources: list}
		}
	}
	return map[string]runtime.Object{"/api": &metav1.APIVersions{Versions: []string{"v1"}}, "/apis": groups}[path]
}
