package main

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const hugePages corev1.ResourceName = "hugepages-2Mi"

// dice makes random pods. They need not be valid, as the API server's own code sorts out those that are not.
type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

// style is how the containers of one pod are sized. If each were sized on its own, few pods would have a limit.
type style struct {
	// requests and limits are the chances, in percent, that a container sets one.
	requests, limits int
	// zeros is the chance that a value which is set is 0.
	zeros int
	// equal says that each request is its limit.
	equal bool
}

func (d dice) style() style {
	styles := []style{
		{requests: 100, limits: 100, equal: true},
		{requests: 90, limits: 100},
		{requests: 90, limits: 85},
		{requests: 90, limits: 85, zeros: 10},
		{requests: 50, limits: 50, zeros: 10},
		{requests: 90, limits: 10},
		{requests: 5, limits: 5, zeros: 50},
	}
	return styles[d.IntN(len(styles))]
}

func (d dice) pod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "random"}}
	sizing := d.style()
	for i := range d.IntN(4) {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, d.initContainer(i, sizing))
	}
	for i := range 1 + d.IntN(2) {
		pod.Spec.Containers = append(pod.Spec.Containers, d.container(fmt.Sprint("app", i), sizing))
	}
	if d.percent(40) {
		pod.Spec.Resources = d.podLevel()
	}
	if d.percent(20) {
		pod.Spec.Overhead = d.requirements(style{requests: 80, zeros: 10}, 1).Requests
	}
	return pod
}

func (d dice) initContainer(index int, sizing style) corev1.Container {
	// A service mesh adds containers that are sized unlike the pod's own.
	if d.percent(25) {
		sizing = d.style()
	}
	if d.percent(50) {
		return d.container(fmt.Sprint("init", index), sizing)
	}
	sidecar := d.container(fmt.Sprint("sidecar", index), sizing)
	always := corev1.ContainerRestartPolicyAlways
	sidecar.RestartPolicy = &always
	return sidecar
}

func (d dice) container(name string, sizing style) corev1.Container {
	return corev1.Container{Name: name, Image: "random", Resources: d.requirements(sizing, 1)}
}

func (d dice) podLevel() *corev1.ResourceRequirements {
	if d.percent(5) {
		return &corev1.ResourceRequirements{}
	}
	// A pod's values must cover those of its containers to be valid.
	const scale = 8
	requirements := d.requirements(d.style(), scale)
	return &requirements
}

func (d dice) requirements(sizing style, scale int64) corev1.ResourceRequirements {
	requirements := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		request := d.amount(name, scale)
		limit := request.DeepCopy()
		if !sizing.equal && d.percent(80) {
			limit.Add(d.amount(name, scale))
		}
		if d.percent(sizing.requests) {
			requirements.Requests[name] = d.orZero(request, sizing)
		}
		if d.percent(sizing.limits) {
			requirements.Limits[name] = d.orZero(limit, sizing)
		}
	}
	if d.percent(5) {
		const pageBytes = 2 << 20
		requirements.Limits[hugePages] = *resource.NewQuantity(scale*d.Int64N(64)*pageBytes, resource.BinarySI)
	}
	return requirements
}

func (d dice) orZero(amount resource.Quantity, sizing style) resource.Quantity {
	if d.percent(sizing.zeros) {
		return resource.Quantity{}
	}
	return amount
}

func (d dice) amount(name corev1.ResourceName, scale int64) resource.Quantity {
	upTo := func(most int64) int64 { return scale * (1 + d.Int64N(most)) }
	choices := []string{
		fmt.Sprintf("%dMi", 4*upTo(512)),
		fmt.Sprintf("%dM", 5*upTo(400)),   // not whole pages
		fmt.Sprintf("%d.1Gi", upTo(3)),    // not whole bytes
		fmt.Sprint(4<<20 + upTo(1<<30-1)), // any number of bytes
	}
	if name == corev1.ResourceCPU {
		choices = []string{
			fmt.Sprintf("%dm", 50*upTo(40)),
			fmt.Sprintf("%dm", upTo(2000)),
			fmt.Sprintf("%dm", upTo(12)), // around the least shares and the least quota
			fmt.Sprint(upTo(64)),         // a sum can pass the most shares, which are 256 CPUs
		}
	}
	return resource.MustParse(choices[d.IntN(len(choices))])
}
