package verify_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// This file turns the model into an Observation.

func list(cpu, memory int64) corev1.ResourceList {
	resources := corev1.ResourceList{}
	if cpu != 0 {
		resources[corev1.ResourceCPU] = *resource.NewMilliQuantity(cpu, resource.DecimalSI)
	}
	if memory != 0 {
		resources[corev1.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
	}
	return resources
}

func (s size) requirements() *corev1.ResourceRequirements {
	return &corev1.ResourceRequirements{Requests: list(s.cpuRequest, s.memoryRequest), Limits: list(s.cpuLimit, s.memoryLimit)}
}

func setting[T ~int64](value int64) cgroup.Setting[T] {
	if value < 0 {
		return cgroup.Max[T]()
	}
	return cgroup.Number(T(value))
}

func (m machine) group(path string, f files) cgroup.Group {
	return cgroup.Group{
		Path: path, Occupancy: cgroup.Populated, CPUWeight: setting[cgroup.Weight](f.weight),
		CPUMax:    cgroup.Bandwidth{Quota: setting[cgroup.Microseconds](f.quota), Period: cgroup.Microseconds(m.period)},
		MemoryMax: setting[cgroup.Bytes](f.memory), MemoryHigh: cgroup.Max[cgroup.Bytes](),
		MemoryLow: cgroup.Number[cgroup.Bytes](0), MemoryMin: cgroup.Number[cgroup.Bytes](0), SwapMax: cgroup.Number[cgroup.Bytes](0),
	}
}

func (p *pod) uid() string { return "uid-" + p.name }

func (p *pod) id(c *container) string { return p.name + "." + c.name }

func (p *pod) object() *corev1.Pod {
	object := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: p.name, UID: types.UID(p.uid()), Generation: p.generation},
		Spec:       corev1.PodSpec{Overhead: p.overhead.requirements().Requests},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, ObservedGeneration: p.observed},
	}
	switch {
	case p.isBestEffort():
		object.Status.QOSClass = corev1.PodQOSBestEffort
	case p.isGuaranteed():
		object.Status.QOSClass = corev1.PodQOSGuaranteed
	case p.level != size{}:
		object.Spec.Resources = p.level.requirements()
		object.Status.AllocatedResources = list(p.requests())
	}
	if p.inProgress {
		addCondition(object, corev1.PodResizeInProgress, "", time.Second)
	}
	if p.deferred {
		addCondition(object, corev1.PodResizePending, corev1.PodReasonDeferred, time.Second)
	}
	for _, c := range p.containers {
		p.addContainer(object, c)
	}
	return object
}

func addCondition(object *corev1.Pod, kind corev1.PodConditionType, reason string, age time.Duration) {
	object.Status.Conditions = append(object.Status.Conditions, corev1.PodCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.NewTime(now.Add(-age)),
	})
}

func (p *pod) addContainer(object *corev1.Pod, c *container) {
	spec := corev1.Container{Name: c.name, Resources: *c.spec.requirements()}
	status := corev1.ContainerStatus{
		Name: c.name, ContainerID: "test://" + p.id(c), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		Resources: c.reported.requirements(), AllocatedResources: c.allocated.requirements().Requests,
	}
	if p.observed < p.generation {
		status.AllocatedResources = status.Resources.Requests
	}
	switch c.kind {
	case report.Sidecar:
		spec.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	case report.Init:
		status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	default:
		object.Spec.Containers = append(object.Spec.Containers, spec)
		object.Status.ContainerStatuses = append(object.Status.ContainerStatuses, status)
		return
	}
	object.Spec.InitContainers = append(object.Spec.InitContainers, spec)
	object.Status.InitContainerStatuses = append(object.Status.InitContainerStatuses, status)
}

func (m machine) observe(pods ...*pod) *reading {
	const kubepodsMemory = 1 << 50
	o := &reading{Reading: observation.Reading{
		NodeName: "node", At: now, PageSize: actuals.Bytes(m.pageSize), Errors: map[actuals.Layer]error{},
		Node:    &corev1.Node{Status: corev1.NodeStatus{Allocatable: list(4000, kubepodsMemory)}},
		Cgroups: &cgroup.Tree{Driver: m.driver, Pods: map[string]*cgroup.PodGroups{}, Node: []cgroup.Group{m.group("/kubepods", files{100, -1, kubepodsMemory})}},
	}}
	for _, p := range pods {
		ref := cri.PodRef{UID: p.uid(), Namespace: "test", Name: p.name}
		group := &cgroup.PodGroups{Group: m.group("/kubepods/"+p.name, p.cgroup), Containers: map[string]*cgroup.Container{}}
		o.objects = append(o.objects, p.object())
		o.Cgroups.Pods[p.uid()] = group
		o.sandboxes = append(o.sandboxes, cri.Sandbox{Pod: ref, Ready: true, Source: "api", CreatedAt: now.Add(-time.Hour)})
		for _, c := range p.containers {
			known := cri.Container{ID: p.id(c), Name: c.name, Pod: ref, State: cri.Exited}
			if !m.noRecords {
				r := c.record
				known.CreationShares = cri.Shares(c.created.shares)
				known.Record = &cri.Resources{
					Shares: cri.Shares(r.shares), Quota: cri.Microseconds(r.quota), Period: cri.Microseconds(r.period), MemoryLimit: cri.Bytes(r.memory),
					Unified: map[string]string{"memory.swap.max": "0"},
				}
			}
			if c.kind != report.Init {
				known.State = cri.Running
				group.Containers[known.ID] = m.containerGroup(group.Path+"/"+c.name, c.cgroup)
			}
			o.containers = append(o.containers, known)
		}
	}
	return o
}

func (m machine) containerGroup(path string, f files) *cgroup.Container {
	if !m.crun {
		return &cgroup.Container{Group: m.group(path, f)}
	}
	scope := f
	scope.quota = m.written(f.quota, true)
	return &cgroup.Container{Group: m.group(path, scope), Leaf: new(m.group(path+"/container", f))}
}

// summary has a line for each finding at least as bad as severity.
func summary(result *report.Report, severity actuals.Severity) []string {
	var lines []string
	for _, f := range result.Findings {
		if !severity.Exceeds(f.Severity) {
			line := fmt.Sprintln(f.Severity, f.Reason, strings.Trim(f.Pod+"/"+f.Container, "/"), f.Field, f.Expected, f.Actual)
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
	}
	slices.Sort(lines)
	return lines
}

func assertVerdict(t *testing.T, result *report.Report, state actuals.State, findings ...string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(findings)), summary(result, actuals.Info)); diff != "" || result.State != state {
		t.Errorf("state %s, want %s; findings (-want +got):\n%s", result.State, state, diff)
	}
}
