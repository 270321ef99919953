package cpu

import (
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// Share is a container's part of the CPU time that a node's pods get, when all their containers are busy and no limit
// holds any back. It cannot be given in millicores, as the pods compete in turn with the node's own services.
type Share struct {
	// ByWeight is what the kernel gives it. ByRequest is its part of all the requests, which is what one would expect.
	ByWeight  float64 `json:"byWeight"`
	ByRequest float64 `json:"byRequest"`
}

// weights has the cpu.weight of each cgroup under kubepods that holds a running container, by its path.
type weights map[string]cgroup.Weight

// weightsOf leaves out the sandboxes, which never run. It returns nil if a weight is not known.
func weightsOf(node *report.Report) weights {
	if len(node.NodeCgroups) == 0 {
		return nil
	}
	kubepods := node.NodeCgroups[0].Path
	all := weights{}
	add := func(group *report.Cgroup) {
		weight, _ := strconv.Atoi(group.CPUWeight)
		all[group.Path] = cgroup.Weight(weight)
	}
	for i := range node.Pods {
		pod := &node.Pods[i]
		if !competes(pod) {
			continue
		}
		add(pod.Cgroup)
		for _, container := range pod.Containers {
			if container.Cgroup != nil {
				add(container.Cgroup)
			}
		}
		if class := path.Dir(pod.Cgroup.Path); class != kubepods {
			i := slices.IndexFunc(node.NodeCgroups, func(group report.NodeCgroup) bool { return group.Path == class })
			if i < 0 {
				return nil
			}
			all[class] = cgroup.Weight(node.NodeCgroups[i].Weight)
		}
	}
	return all
}

// competes includes an orphan, which has no containers in the report.
func competes(pod *report.Pod) bool {
	runs := func(container report.Container) bool { return container.Running }
	return pod.Cgroup != nil && (len(pod.Containers) == 0 || slices.ContainsFunc(pod.Containers, runs))
}

// share multiplies a cgroup's part among its siblings with that of each cgroup above it.
func (w weights) share(group string) float64 {
	share := 1.0
	for ; w[group] > 0; group = path.Dir(group) {
		var siblings cgroup.Weight
		for other, weight := range w {
			if path.Dir(other) == path.Dir(group) {
				siblings += weight
			}
		}
		share *= float64(w[group]) / float64(siblings)
		if group == path.Dir(group) {
			break
		}
	}
	return part(share, 1)
}

// shareOf returns nil for a container with no cgroup of its own, and if the report lacks the cgroups above the pods.
func shareOf(node *report.Report, all weights, container *report.Container) *Share {
	if container.Cgroup == nil || all[container.Cgroup.Path] <= 0 {
		return nil
	}
	requested := requestsUnder(node, func(*report.Pod) bool { return true })
	return &Share{ByWeight: all.share(container.Cgroup.Path), ByRequest: part(float64(container.Allocated.Requests.Amounts().CPU), float64(requested))}
}

func requestsUnder(node *report.Report, counts func(*report.Pod) bool) (sum actuals.Millicores) {
	for i := range node.Pods {
		if pod := &node.Pods[i]; competes(pod) && counts(pod) {
			sum += pod.Allocated.Requests.Amounts().CPU
		}
	}
	return sum
}

// ShareChange is what a resize does to a container's share by weight.
type ShareChange struct {
	Container string  `json:"container"`
	Before    float64 `json:"before"`
	After     float64 `json:"after"`
}

// SharesAfter returns the change for each running container of a pod, if a resize changes the CPU request of the pod or of
// any of them. node must have all the node's pods.
func SharesAfter(node *report.Report, resized *corev1.Pod) []ShareChange {
	i := slices.IndexFunc(node.Pods, func(pod report.Pod) bool { return pod.UID == resized.UID })
	before := weightsOf(node)
	if i < 0 || before == nil || !competes(&node.Pods[i]) {
		return nil
	}
	pod := &node.Pods[i]
	size := kubelet.SizeOf(resized, kubelet.Containers(resized))
	after := weightsOf(node)
	isChanged := false
	// kubelet gives a pod, and the Burstable class, the weight of its requests by the linear rule.
	if added := size.Pod.Requests.Amounts().CPU - pod.Allocated.Requests.Amounts().CPU; added != 0 {
		isChanged = true
		after[pod.Cgroup.Path] = kubelet.Linear.Weight(kubelet.Shares(size.Pod.Requests.Amounts().CPU))
		if class := path.Dir(pod.Cgroup.Path); after[class] > 0 {
			inClass := requestsUnder(node, func(other *report.Pod) bool { return path.Dir(other.Cgroup.Path) == class })
			after[class] = kubelet.Linear.Weight(kubelet.Shares(inClass + added))
		}
	}
	running := slices.DeleteFunc(slices.Clone(pod.Containers), func(container report.Container) bool { return container.Cgroup == nil })
	for _, container := range running {
		if request := size.Containers[container.Name].Requests.CPU; request != container.Allocated.Requests.CPU {
			isChanged = true
			amount, _ := request.Get()
			after[container.Cgroup.Path] = weightRuleOf(node).Weight(kubelet.Shares(amount))
		}
	}
	if !isChanged {
		return nil
	}
	var changes []ShareChange
	for _, container := range running {
		changes = append(changes, ShareChange{container.Name, before.share(container.Cgroup.Path), after.share(container.Cgroup.Path)})
	}
	return changes
}

// weightRuleOf returns the rule that explains more of the containers' weights.
func weightRuleOf(node *report.Report) kubelet.WeightRule {
	explained := map[kubelet.WeightRule]int{}
	for i := range node.Pods {
		for _, container := range node.Pods[i].Containers {
			shares := kubelet.Shares(container.Allocated.Requests.Amounts().CPU)
			for _, rule := range []kubelet.WeightRule{kubelet.Linear, kubelet.Quadratic} {
				if container.Cgroup != nil && container.Cgroup.CPUWeight == cgroup.Number(rule.Weight(shares)).String() {
					explained[rule]++
				}
			}
		}
	}
	if explained[kubelet.Linear] > explained[kubelet.Quadratic] {
		return kubelet.Linear
	}
	return kubelet.Quadratic
}
