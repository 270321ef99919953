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
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// writer adds files to an archive, and keeps the first error.
type writer struct {
	archive *tar.Writer
	header  tar.Header
	err     error
}

// Write records an observation and the pods' history as a .tar.gz, with the files of its cgroups taken from cgroups.
func Write(out io.Writer, reading *observation.Reading, history []report.PodHistory, cgroups fs.FS) error {
	return write(out, reading, history, cgroups, func(dir string) string { return dir })
}

// write stores each cgroup under the path that rename gives it.
func write(out io.Writer, reading *observation.Reading, history []report.PodHistory, cgroups fs.FS, rename func(dir string) string) error {
	compressed := gzip.NewWriter(out)
	w := &writer{archive: tar.NewWriter(compressed), header: tar.Header{Mode: 0o600, ModTime: reading.At}}
	// The cgroups come first, to be as near in time to the rest as they can be.
	for _, dir := range groupDirs(reading.Cgroups) {
		w.addGroup(cgroups, dir, rename(dir))
	}
	head := header{
		Version: version, TakenAt: reading.At.UTC(), PageSize: int64(reading.PageSize),
		Node: reading.NodeName, Pods: new(countPods(reading.Pods).listed), Unreadable: map[actuals.Layer]string{},
	}
	for layer, err := range reading.Errors {
		head.Unreadable[layer] = err.Error()
	}
	addJSON(w, headerFile, head)
	w.addAPI(reading)
	w.addRuntime(reading)
	if len(history) > 0 {
		addJSON(w, historyFile, history)
	}
	if w.err != nil {
		return w.err
	}
	return errors.Join(w.archive.Close(), compressed.Close())
}

func (w *writer) addAPI(reading *observation.Reading) {
	list := corev1.PodList{TypeMeta: typeMeta("PodList"), Items: []corev1.Pod{}}
	for _, layers := range reading.Pods {
		if layers.Object != nil {
			pod := allowlist.Pod(layers.Object)
			pod.TypeMeta = typeMeta("Pod")
			list.Items = append(list.Items, *pod)
		}
	}
	addJSON(w, podsFile, list)
	if reading.Node != nil {
		node := allowlist.Node(reading.Node)
		node.TypeMeta = typeMeta("Node")
		node.Annotations = nil
		addJSON(w, nodeFile, node)
	}
}

func (w *writer) addRuntime(reading *observation.Reading) {
	var sandboxes []cri.Sandbox
	var containers []cri.Container
	// Two Pods can claim one UID, and then share their records.
	added := map[*observation.Records]bool{nil: true}
	for _, layers := range reading.Pods {
		if !added[layers.Runtime] {
			added[layers.Runtime] = true
			sandboxes = append(sandboxes, layers.Runtime.Sandboxes...)
			containers = append(containers, layers.Runtime.Containers...)
		}
	}
	if len(containers) == 0 && reading.Errors[actuals.LayerRuntime] != nil {
		return
	}
	addJSON(w, versionFile, reading.Runtime)
	addJSON(w, sandboxesFile, sandboxes)
	addJSON(w, containersFile, containers)
}

func typeMeta(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (w *writer) add(name string, data []byte) {
	if w.err != nil {
		return
	}
	w.header.Name = name
	w.header.Size = int64(len(data))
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
func (w *writer) addGroup(cgroups fs.FS, dir, storedAs string) {
	files := map[string][]byte{}
	entries, _ := fs.ReadDir(cgroups, dir)
	for _, entry := range entries {
		if !isCgroupFile(entry.Name()) {
			continue
		}
		if data, err := fs.ReadFile(cgroups, path.Join(dir, entry.Name())); err == nil {
			files[entry.Name()] = data
		}
	}
	if _, err := fs.Stat(cgroups, dir); err != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		w.add(path.Join(cgroupDir, storedAs, name), files[name])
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
	for i := range tree.Strays {
		add(&tree.Strays[i])
	}
	for _, qos := range tree.QoS {
		add(qos)
	}
	for _, pod := range tree.Pods {
		add(&pod.Group)
		for _, container := range pod.Containers {
			add(&container.Group)
			add(container.Leaf)
			if container.Nested != nil {
				for i := range container.Nested.Groups {
					add(&container.Nested.Groups[i])
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(dirs))
}
