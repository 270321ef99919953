package cgroup

import "path"

// A container can make any number of cgroups, so only this many are read.
const (
	maxNestedDepth    = 4
	maxNestedChildren = 16
)

// Nested is the cgroups that a container has made for itself, as systemd or Docker does when it runs in one.
type Nested struct {
	// Groups has those that were read: the container's children, and the children of each cgroup in Enclosing.
	Groups []Group
	// Enclosing has those that are alone among their siblings in having processes, outermost first. The kernel
	// allows no process in a cgroup whose children have limits, so the limits of these hold the whole container.
	Enclosing []Group
}

// readNested returns nil if the cgroup at dir has no children.
func (h *Hierarchy) readNested(files directory, dir string) *Nested {
	if !files.mayHaveChildren() {
		return nil
	}
	var nested Nested
	for range maxNestedDepth {
		children, isComplete := h.readChildren(dir)
		nested.Groups = append(nested.Groups, children...)
		populated := populatedIn(children)
		if !isComplete || len(populated) != 1 {
			break
		}
		nested.Enclosing = append(nested.Enclosing, populated[0])
		dir = dirOf(populated[0].Path)
	}
	if len(nested.Groups) == 0 {
		return nil
	}
	return &nested
}

// readChildren leaves out what it cannot read: these cgroups are the container's own business.
func (h *Hierarchy) readChildren(dir string) (children []Group, isComplete bool) {
	names, err := h.children(dir)
	for _, name := range names[:min(len(names), maxNestedChildren)] {
		if child, ok := h.readGroup(path.Join(dir, name)); ok {
			children = append(children, child)
		}
	}
	return children, err == nil && len(names) <= maxNestedChildren
}

func populatedIn(groups []Group) []Group {
	var populated []Group
	for _, group := range groups {
		if group.Occupancy == Populated {
			populated = append(populated, group)
		}
	}
	return populated
}
