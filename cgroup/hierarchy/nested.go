package hierarchy

import (
	"path"

	"github.com/kube-actuary/actuary/cgroup"
)

// A container can make any number of cgroups, so only this many are read.
const (
	maxNestedDepth    = 4
	maxNestedChildren = 16
)

// readNested returns nil if the cgroup at dir has no children.
func (h *Hierarchy) readNested(files directory, dir string) *cgroup.Nested {
	if !files.mayHaveChildren() {
		return nil
	}
	var nested cgroup.Nested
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
func (h *Hierarchy) readChildren(dir string) (children []cgroup.Group, isComplete bool) {
	names, err := h.children(dir)
	for _, name := range names[:min(len(names), maxNestedChildren)] {
		if child, ok := h.readGroup(path.Join(dir, name)); ok {
			children = append(children, child)
		}
	}
	return children, err == nil && len(names) <= maxNestedChildren
}

func populatedIn(groups []cgroup.Group) []cgroup.Group {
	var populated []cgroup.Group
	for _, group := range groups {
		if group.Occupancy == cgroup.Populated {
			populated = append(populated, group)
		}
	}
	return populated
}
