package cgroup

import (
	"path"
	"strings"
)

// Tree is one reading of kubelet's cgroups.
type Tree struct {
	Driver Driver
	// Node has kubepods, then each cgroup above it up to the root of the mount.
	Node []Group
	// QoS has the cgroups of the Burstable and BestEffort classes.
	QoS []*Group
	// Pods is keyed by the UID that kubelet knows the pod by. For a static pod that is not its mirror's.
	Pods map[string]*Pod

	// hugePageFiles is by the size of a page.
	hugePageFiles map[Bytes]string
}

// Pod is a pod's cgroup.
type Pod struct {
	Group
	// QoS is the cgroup between the pod and kubepods. A Guaranteed pod has none.
	QoS *Group
	// Containers is keyed by container ID, and includes the sandbox.
	Containers map[string]*Container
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
func (p *Pod) Container(id, cgroupsPath string) *Container {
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

// groups returns the pod's cgroup and all in it. A nil Pod has none.
func (p *Pod) groups() []Group {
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

// Refresh reads one pod again, in the tree that the last Read returned. It replaces, adds or removes the entry in Pods.
func (h *Hierarchy) Refresh(tree *Tree, uid string) {
	delete(tree.Pods, uid)
	// Whoever creates a Pod can choose the UID in its mirror annotation.
	if strings.Contains(uid, "/") {
		return
	}
	read := func(dir string, qos *Group) {
		tree.add(uid, h.readPod(tree, path.Join(dir, podName(path.Base(dir), uid)), qos))
	}
	read(h.kubepods, nil)
	for _, qos := range tree.QoS {
		read(dirOf(qos.Path), qos)
	}
}

// count returns how many pods are ours and not known to be empty.
func (t *Tree) count(isOurs func(podUID string) bool) int {
	n := 0
	for uid, pod := range t.Pods {
		if pod.Occupancy != Empty && isOurs(uid) {
			n++
		}
	}
	return n
}

func (h *Hierarchy) readTree(kubepods string) (*Tree, error) {
	tree := &Tree{Driver: driverOf(kubepods), Pods: map[string]*Pod{}, hugePageFiles: h.hugePageFiles(kubepods)}
	if err := h.readPods(tree, kubepods, nil); err != nil {
		return nil, err
	}
	for dir := kubepods; ; dir = path.Dir(dir) {
		if group, ok := h.readGroup(dir); ok {
			if dir == kubepods {
				h.readEffectiveCPUs(&group)
			}
			tree.Node = append(tree.Node, group)
		}
		if dir == "." {
			return tree, nil
		}
	}
}

// readPods adds the pods in dir, which is kubepods or the QoS cgroup qos.
func (h *Hierarchy) readPods(tree *Tree, dir string, qos *Group) error {
	names, err := h.children(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		child := path.Join(dir, name)
		if uid, ok := podUID(name); ok {
			tree.add(uid, h.readPod(tree, child, qos))
		} else if qos == nil && isQoS(name) {
			group, ok := h.readGroup(child)
			if ok {
				tree.QoS = append(tree.QoS, &group)
			}
			if err := h.readPods(tree, child, &group); err != nil && !isGone(err) {
				return err
			}
		}
	}
	return nil
}

// add prefers the cgroup with processes where a pod has left an empty one in another QoS class.
func (t *Tree) add(uid string, pod *Pod) {
	if pod != nil && (t.Pods[uid] == nil || pod.Occupancy == Populated) {
		t.Pods[uid] = pod
	}
}

// readPod returns nil if the pod's cgroup went away meanwhile.
func (h *Hierarchy) readPod(tree *Tree, dir string, qos *Group) *Pod {
	files := h.openDir(dir)
	defer files.close()
	names, err := files.children()
	if isGone(err) {
		return nil
	}
	group, ok := h.readGroupIn(files, dir)
	if !ok {
		return nil
	}
	pod := &Pod{Group: group, QoS: qos, Containers: make(map[string]*Container, len(names))}
	if err != nil {
		pod.Err = err
	}
	for _, name := range names {
		if id, ok := containerID(name); ok {
			if container := h.readContainer(files.openChild(name), dir+"/"+name); container != nil {
				pod.Containers[id] = container
			}
		}
	}
	h.readHugePages(pod, files, tree.hugePageFiles)
	return pod
}

// readContainer closes files.
func (h *Hierarchy) readContainer(files directory, dir string) *Container {
	defer files.close()
	group, ok := h.readGroupIn(files, dir)
	if !ok {
		return nil
	}
	container := &Container{Group: group}
	if !files.mayHaveChildren() {
		return container
	}
	if !files.has(crunLeaf) {
		container.Nested = h.readNested(files, dir)
		return container
	}
	leafDir := path.Join(dir, crunLeaf)
	leafFiles := files.openChild(crunLeaf)
	defer leafFiles.close()
	if leaf, ok := h.readGroupIn(leafFiles, leafDir); ok {
		container.Leaf = &leaf
		container.Nested = h.readNested(leafFiles, leafDir)
	}
	return container
}
