package observe

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cgroup"
)

// Request says what a reading must read, whether or not it has changed.
type Request struct {
	// Reread has the pods that must not be taken from any cache. RereadNode asks the same for the list of pods, and for every cgroup.
	Reread     []*observation.PodLayers
	RereadNode bool
	// Measure has the pods whose usage is wanted, and MeasureAll wants that of each pod that is read. A pod that is read
	// afresh, has no Pod, or has had an OOM kill is always measured.
	Measure    []*observation.PodLayers
	MeasureAll bool
}

func (r Request) names() []types.NamespacedName {
	if r.RereadNode {
		return []types.NamespacedName{{}}
	}
	var names []types.NamespacedName
	for _, pod := range r.Reread {
		ref := pod.Ref()
		names = append(names, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name})
	}
	return names
}

// measure gives a pod that has just been read its usage, if that is wanted.
func (o *Observer) measure(uid string, request Request) {
	pod := o.tree.Pods[uid]
	if pod == nil || pod.Usage != nil {
		return
	}
	isNamed := slices.ContainsFunc(request.Measure, func(named *observation.PodLayers) bool { return named.KubeletUID == uid })
	if request.MeasureAll || isNamed || pod.OOM.Kills > 0 || (o.seesAPI && o.objects[uid] == nil) {
		o.cgroups.Measure(pod)
	}
}

// readAhead reads the cgroups of the pods that are to be read afresh. That has to come before their Pods are read: a slow
// answer of the API could otherwise be compared with the kernel's values for a later size.
func (o *Observer) readAhead(request Request) map[string]*cgroup.PodGroups {
	if o.tree == nil || len(request.Reread) == 0 {
		return nil
	}
	ahead := &cgroup.Tree{QoS: o.tree.QoS, Pods: map[string]*cgroup.PodGroups{}}
	for _, pod := range request.Reread {
		o.cgroups.Refresh(ahead, pod.KubeletUID)
		if group := ahead.Pods[pod.KubeletUID]; group != nil {
			o.cgroups.Measure(group)
		}
	}
	return ahead.Pods
}
