package snapshot

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/allowlist"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/cgroup"
)

// writer adds files to an archive, and keeps the first error.
type writer struct {
	archive *tar.Writer
	header  tar.Header
	err     error
}

// Write records an observation as a .tar.gz, with the files of its cgroups taken from cgroups.
func Write(out io.Writer, observation *verify.Observation, cgroups fs.FS) error {
	compressed := gzip.NewWriter(out)
	w := &writer{archive: tar.NewWriter(compressed), header: tar.Header{Mode: 0o644, ModTime: observation.At}}
	// The cgroups come first, to be as near in time to the rest as they can be.
	for _, dir := range groupDirs(observation.Cgroups) {
		w.addGroup(cgroups, dir)
	}
	head := header{
		Version: version, TakenAt: moment{observation.At.UTC()}, PageSize: int64(observation.PageSize),
		Node: observation.NodeName, Unreadable: map[actuals.Layer]string{},
	}
	for layer, err := range observation.Errors {
		head.Unreadable[layer] = err.Error()
	}
	addJSON(w, headerFile, head)
	w.addAPI(observation)
	if runtime := observation.Runtime; runtime != nil {
		addJSON(w, versionFile, runtime.Version)
		addJSON(w, sandboxesFile, runtime.Sandboxes)
		addJSON(w, containersFile, runtime.Containers)
	}
	if w.err != nil {
		return w.err
	}
	return errors.Join(w.archive.Close(), compressed.Close())
}

func (w *writer) addAPI(observation *verify.Observation) {
	list := corev1.PodList{TypeMeta: typeMeta("PodList"), Items: make([]corev1.Pod, len(observation.Pods))}
	for i, pod := range observation.Pods {
		list.Items[i] = *allowlist.Pod(pod)
		list.Items[i].TypeMeta = typeMeta("Pod")
	}
	addJSON(w, podsFile, list)
	if observation.Node != nil {
		node := allowlist.Node(observation.Node)
		node.TypeMeta, node.Annotations = typeMeta("Node"), nil
		addJSON(w, nodeFile, node)
	}
}

func typeMeta(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (w *writer) add(name string, data []byte) {
	if w.err != nil {
		return
	}
	w.header.Name, w.header.Size = name, int64(len(data))
	if w.err = w.archive.WriteHeader(&w.header); w.err == nil {
		_, w.err = w.archive.Write(data)
	}
}

func addJSON[T any](w *writer, name string, value T) {
	data, err := json.Marshal(value)
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("%s: %w", name, err)
	}
	w.add(name, append(data, '\n'))
}

// addGroup adds a cgroup whole, or not at all if it goes away meanwhile.
func (w *writer) addGroup(cgroups fs.FS, dir string) {
	files := map[string][]byte{}
	for _, name := range cgroupFiles() {
		if data, err := fs.ReadFile(cgroups, path.Join(dir, name)); err == nil {
			files[name] = data
		}
	}
	if _, err := fs.Stat(cgroups, dir); err != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		w.add(path.Join(cgroupDir, dir, name), files[name])
	}
}

func groupDirs(tree *cgroup.Tree) []string {
	if tree == nil {
		return nil
	}
	dirs := map[string]bool{}
	add := func(group *cgroup.Group) {
		if group != nil && group.Path != "" {
			dirs[path.Clean("./"+strings.TrimPrefix(group.Path, "/"))] = true
		}
	}
	for i := range tree.Node {
		add(&tree.Node[i])
	}
	for _, pod := range tree.Pods {
		add(&pod.Group)
		add(pod.QoS)
		for _, container := range pod.Containers {
			add(&container.Group)
			add(container.Leaf)
		}
	}
	return slices.Sorted(maps.Keys(dirs))
}
