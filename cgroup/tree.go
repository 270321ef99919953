package cgroup

import "path"

// Tree is one reading of kubelet's cgroups.
type Tree struct {
	Driver Driver
	// Node has kubepods, then each cgroup above it up to the root of the mount.
	Node []Group
	// QoS has the cgroups of the Burstable and BestEffort classes.
	QoS []*Group
	// Pods is keyed by the UID that kubelet knows the pod by. For a static pod that is not its mirror's.
	Pods map[string]*PodGroups
	// Strays has the cgroups with processes that are among the pods' and belong to none.
	Strays []Group
}

// PodGroups is a pod's cgroup, with those of its containers.
type PodGroups struct {
	Group
	// QoS is the cgroup between the pod and kubepods. A Guaranteed pod has none.
	QoS *Group
	// Containers is keyed by container ID, and includes the sandbox.
	Containers map[string]*Container
	OOM        OOM
	// Usage is by the path of the pod's cgroup, or a container's. It is nil unless the pod was measured.
	Usage map[string]Usage
}

// Container is a container's cgroup.
type Container struct {
	Group
	// Leaf is the child in which crun keeps the processes. Its limits apply as well as the container's.
	Leaf *Group
	// Nested is nil unless the container has made cgroups of its own.
	Nested *Nested
}

// Container returns the cgroup of a container, or nil. cgroupsPath is from the container's OCI spec and may
// be empty. It only selects among the pod's children, so it cannot lead out of the hierarchy.
func (p *PodGroups) Container(id, cgroupsPath string) *Container {
	if container, ok := p.Containers[id]; ok || cgroupsPath == "" {
		return container
	}
	name := ociName(cgroupsPath)
	for _, container := range p.Containers {
		if path.Base(container.Path) == name {
			return container
		}
	}
	return nil
}

// Groups returns the pod's cgroup and its containers', without those that a container has made. A nil Pod has none.
func (p *PodGroups) Groups() []Group {
	if p == nil {
		return nil
	}
	groups := []Group{p.Group}
	for _, container := range p.Containers {
		groups = append(groups, container.Group)
		if container.Leaf != nil {
			groups = append(groups, *container.Leaf)
		}
	}
	return groups
}

// Nested is the cgroups that a container has made for itself, as systemd or Docker does when it runs in one.
type Nested struct {
	// Groups has those that were read: the container's children, and the children of each cgroup in Enclosing.
	Groups []Group
	// Enclosing has those that are alone among their siblings in having processes, outermost first. The kernel
	// allows no process in a cgroup whose children have limits, so the limits of these hold the whole container.
	Enclosing []Group
}
