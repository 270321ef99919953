package verify

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// For each size of huge page, kubelet limits a pod to the sum of its requests, and a container to its own limit or
// else the pod-level one. Any other size gets 0. This holds for 1.33 to 1.38, and no resize can change the amounts.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/cm/helpers_linux.go#L180

// hugePageFile returns the limit for one size of page.
func hugePageFile(pageSize cgroup.Bytes) memoryFile {
	size := resource.NewQuantity(int64(pageSize), resource.BinarySI).String()
	// The kernel writes 2MB for what Kubernetes calls 2Mi.
	inKernel := strings.TrimSuffix(size, "i") + "B"
	return memoryFile{
		field: report.Field(corev1.ResourceHugePagesPrefix + size),
		name:  "hugetlb." + inKernel + ".max",
		in: func(group cgroup.Group) cgroup.Setting[cgroup.Bytes] {
			if group.HugePages == nil {
				return cgroup.Setting[cgroup.Bytes]{}
			}
			return group.HugePages.Max[pageSize]
		},
	}
}

// hugePageSizes returns the sizes that the pod's cgroup has a file for, smallest first.
func (p *Check) hugePageSizes() []cgroup.Bytes {
	if p.cgroup.HugePages == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(p.cgroup.HugePages.Max))
}

// hugePagesIn returns what a list has of one size of page, however that is spelt, and whether it names that size.
func hugePagesIn(list corev1.ResourceList, pageSize cgroup.Bytes) (total actuals.Bytes, isListed bool) {
	for name, quantity := range list {
		text, isHugePages := strings.CutPrefix(string(name), corev1.ResourceHugePagesPrefix)
		var size actuals.Bytes
		if isHugePages && size.UnmarshalText([]byte(text)) == nil && size == actuals.Bytes(pageSize) {
			total += actuals.FromQuantity[actuals.Bytes](quantity)
			isListed = true
		}
	}
	return total, isListed
}

// inWholePages rounds down, as the kernel does.
func inWholePages(amount actuals.Bytes, pageSize cgroup.Bytes) memoryValue {
	return actuals.Of(amount - amount%actuals.Bytes(pageSize))
}

func (p *Check) checkHugePages() {
	sizes := p.hugePageSizes()
	if len(sizes) == 0 {
		return
	}
	requests := resourcehelper.PodRequests(p.pod, resourcehelper.PodResourcesOptions{})
	for _, size := range sizes {
		file := hugePageFile(size)
		requested, _ := hugePagesIn(requests, size)
		onNode, _ := hugePagesIn(p.node.capacity, size)
		expected := inWholePages(requested, size)
		if kubelet.IsLimit(expected) {
			p.listFile(file, expected)
		}
		// What a pod that asks for none may take matters only on a node that has some.
		if kubelet.IsLimit(expected) || onNode > 0 {
			p.compareFile(file, expected)
		}
	}
}

func (c *containerCheck) checkHugePages() {
	if c.pod.node.RuntimeStandsIn {
		return
	}
	for _, size := range c.pod.hugePageSizes() {
		// Unlike for CPU and memory, a container's own limit of zero stands.
		limit, hasOwn := hugePagesIn(c.Spec.Limits, size)
		if podLevel := c.pod.pod.Spec.Resources; !hasOwn && podLevel != nil {
			limit, _ = hugePagesIn(podLevel.Limits, size)
		}
		file := hugePageFile(size)
		// crun writes this limit to its leaf alone.
		if leaf := c.cgroup.Leaf; leaf != nil && file.value(*leaf).Less(file.value(*c.group)) {
			c.group.HugePages = leaf.HugePages
		}
		expected := inWholePages(limit, size)
		if kubelet.IsLimit(expected) {
			c.listFile(file, expected)
		}
		// By default containerd sets no such limit on a container, and leaves it to the pod's.
		if !file.value(*c.group).IsUnlimited() {
			c.compareFile(file, expected)
		}
	}
}
