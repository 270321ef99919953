package hierarchy

import (
	"path"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/cgroup"
)

// Refresh reads one pod again, in the tree that the last Read returned. It replaces, adds or removes the entry in Pods.
func (h *Hierarchy) Refresh(tree *cgroup.Tree, uid string) {
	delete(tree.Pods, uid)
	tree.Strays = slices.DeleteFunc(slices.Clone(tree.Strays), func(stray cgroup.Group) bool {
		strayUID, _ := podUID(path.Base(stray.Path))
		return strayUID == uid
	})
	// Whoever creates a Pod can choose the UID in its mirror annotation.
	if strings.Contains(uid, "/") {
		return
	}
	read := func(dir string, qos *cgroup.Group) {
		addPod(tree, uid, h.readPod(path.Join(dir, podName(path.Base(dir), uid)), qos))
	}
	read(h.kubepods, nil)
	for _, qos := range tree.QoS {
		read(dirOf(qos.Path), qos)
	}
}

// countOurs returns how many pods are ours and not known to be empty.
func countOurs(tree *cgroup.Tree, isOurs func(podUID string) bool) int {
	n := 0
	for uid, pod := range tree.Pods {
		if pod.Occupancy != cgroup.Empty && isOurs(uid) {
			n++
		}
	}
	return n
}

func (h *Hierarchy) readTree(kubepods string) (*cgroup.Tree, error) {
	h.hugePageFiles = h.findHugePageFiles(kubepods)
	tree := &cgroup.Tree{Driver: driverOf(kubepods), Pods: map[string]*cgroup.PodGroups{}}
	if err := h.readPods(tree, kubepods, nil); err != nil {
		return nil, err
	}
	for dir := kubepods; ; dir = path.Dir(dir) {
		if group, ok := h.readGroup(dir); ok {
			if dir == kubepods {
				h.readUsableCPUs(&group)
			}
			h.readHugePagesOf(&group)
			tree.Node = append(tree.Node, group)
		}
		if dir == "." {
			return tree, nil
		}
	}
}

// readPods adds the pods in dir, which is kubepods or the QoS cgroup qos.
func (h *Hierarchy) readPods(tree *cgroup.Tree, dir string, qos *cgroup.Group) error {
	names, err := h.children(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		child := path.Join(dir, name)
		if uid, ok := podUID(name); ok {
			addPod(tree, uid, h.readPod(child, qos))
			continue
		}
		group, exists := h.readGroup(child)
		switch {
		case exists && qos == nil && isQoS(name):
			h.readHugePagesOf(&group)
			tree.QoS = append(tree.QoS, &group)
			if err := h.readPods(tree, child, &group); err != nil && !isGone(err) {
				return err
			}
		case group.Occupancy == cgroup.Populated:
			tree.Strays = append(tree.Strays, group)
		}
	}
	return nil
}

// addPod prefers the cgroup with processes where a pod has left one in another QoS class. If both have some, one is a stray.
func addPod(tree *cgroup.Tree, uid string, pod *cgroup.PodGroups) {
	other := tree.Pods[uid]
	if pod == nil || (other != nil && pod.Occupancy != cgroup.Populated) {
		return
	}
	if other != nil && other.Occupancy == cgroup.Populated {
		tree.Strays = append(tree.Strays, other.Group)
	}
	tree.Pods[uid] = pod
}

// readPod returns nil if the pod's cgroup went away meanwhile.
func (h *Hierarchy) readPod(dir string, qos *cgroup.Group) *cgroup.PodGroups {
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
	pod := &cgroup.PodGroups{Group: group, QoS: qos, Containers: make(map[string]*cgroup.Container, len(names))}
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
	h.readHugePages(pod, files)
	// Read last, so that it counts the kill of any container whose cgroup was found to be gone.
	pod.OOM = readOOM(files)
	return pod
}

// readContainer closes files.
func (h *Hierarchy) readContainer(files directory, dir string) *cgroup.Container {
	defer files.close()
	group, ok := h.readGroupIn(files, dir)
	if !ok {
		return nil
	}
	container := &cgroup.Container{Group: group}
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
