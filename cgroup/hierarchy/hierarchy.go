// Package hierarchy finds, reads and watches the cgroup v2 directories of a Kubernetes node's pods and containers.
//
// It needs no configuration: both cgroup drivers, any cgroup root, and the names that containerd, CRI-O,
// cri-dockerd and crun use are recognised. It never opens a file for writing.
package hierarchy

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/kube-actuary/actuary/cgroup"
)

// Errors that Read wraps.
var (
	// ErrV1 means that the node runs cgroup v1 or the hybrid layout.
	ErrV1 = errors.New("the node has cgroup v1, and Actuary needs v2: boot it with systemd.unified_cgroup_hierarchy=1")
	// ErrNoKubepods means that the hierarchy holds no cgroup of kubelet's.
	ErrNoKubepods = errors.New("no kubepods cgroup found")
)

// maxRootDepth bounds the search for kubepods. The deepest known root, rootless k3s's, is at depth 6.
const maxRootDepth = 10

// Hierarchy is a mounted cgroup v2 file system, or a copy of one. It is not safe for concurrent use.
type Hierarchy struct {
	files fs.FS
	// mount is "" for a copy that is not a directory.
	mount string
	// kubepods is where the last Read found this node's pods.
	kubepods string
	// hugePageFiles has the files of the sizes of huge page that the kernel offers there.
	hugePageFiles map[cgroup.Bytes]string
}

// Open returns the hierarchy that is mounted at, or copied to, a directory.
func Open(mount string) *Hierarchy { return &Hierarchy{files: os.DirFS(mount), mount: mount} }

// OpenFS returns the hierarchy that files is a copy of.
func OpenFS(files fs.FS) *Hierarchy { return &Hierarchy{files: files} }

// Read reads kubelet's cgroups and those above them. A machine can hold several trees of pods, after a change
// of driver or with a cluster in a container; Read takes the one in which most running pods satisfy isOurs.
func (h *Hierarchy) Read(isOurs func(podUID string) bool) (*cgroup.Tree, error) {
	if h.kubepods != "" {
		if tree, err := h.readTree(h.kubepods); err == nil && countOurs(tree, isOurs) > 0 {
			return tree, nil
		}
	}
	candidates, err := h.findKubepods()
	if err != nil {
		return nil, err
	}
	var best *cgroup.Tree
	var firstErr error
	for _, dir := range candidates {
		tree, err := h.readTree(dir)
		switch {
		case err != nil && firstErr == nil:
			firstErr = err
		case err == nil && (best == nil || countOurs(tree, isOurs) > countOurs(best, isOurs)):
			best = tree
			h.kubepods = dir
		}
	}
	oursMayBeUnreadable := best != nil && firstErr != nil && countOurs(best, isOurs) == 0
	if best == nil || oursMayBeUnreadable {
		return nil, firstErr
	}
	return best, nil
}

// findKubepods returns every kubepods cgroup that is not inside another, nearest to the root first.
func (h *Hierarchy) findKubepods() ([]string, error) {
	if err := h.checkVersion(); err != nil {
		return nil, err
	}
	var found []string
	notFound := ErrNoKubepods
	level := []string{"."}
	for depth := 0; depth < maxRootDepth && len(level) > 0; depth++ {
		var next []string
		for _, dir := range level {
			names, err := h.children(dir)
			if errors.Is(err, fs.ErrPermission) {
				notFound = err
			}
			for _, name := range names {
				child := path.Join(dir, name)
				if isKubepods(name) && !h.holdsKubepods(child) {
					found = append(found, child)
				} else {
					next = append(next, child)
				}
			}
		}
		level = next
	}
	if len(found) == 0 {
		return nil, notFound
	}
	return found, nil
}

// holdsKubepods recognises a cgroup root that is itself named kubepods, as Docker Desktop's is.
func (h *Hierarchy) holdsKubepods(dir string) bool {
	names, _ := h.children(dir)
	return slices.ContainsFunc(names, isKubepods)
}

// checkVersion goes by the layout and not by statfs, so that it holds for a copy too.
func (h *Hierarchy) checkVersion() error {
	if _, err := fs.ReadDir(h.files, "."); err != nil {
		return withoutPath(err)
	}
	if _, err := fs.Stat(h.files, "cgroup.controllers"); err == nil {
		return nil
	}
	for _, controller := range []string{"memory", "cpu", "cpu,cpuacct", "unified"} {
		if _, err := fs.Stat(h.files, controller); err == nil {
			return ErrV1
		}
	}
	return nil
}

// children returns the names of the cgroups in dir.
func (h *Hierarchy) children(dir string) ([]string, error) { return copiedDir{h.files, dir}.children() }
