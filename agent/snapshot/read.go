package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
	"github.com/kube-actuary/actuary/cri"
)

const (
	defaultPageSize = 4 << 10
	maxPageSize     = 256 << 10
	// maxHistory is several times what an agent keeps, to allow for indentation.
	maxHistory = 8 << 20
)

// Snapshot is a recorded node.
type Snapshot struct {
	Observation *observation.Reading
	History     []report.PodHistory
	// IsUndated says that it does not say when it was taken. Its time is then the newest in its pods, and may be too early.
	IsUndated bool

	cgroupFiles fs.FS
}

// Open reads the snapshot in a directory or an archive. nodeName picks among the pods of several nodes, and
// may be empty.
func Open(path, nodeName string) (*Snapshot, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		return Read(file, nodeName)
	}
	files, err := unpackDir(path)
	if err != nil {
		return nil, err
	}
	return decode(files, nodeName)
}

// Read reads the snapshot in a .tar.gz or .tar stream.
func Read(archive io.Reader, nodeName string) (*Snapshot, error) {
	files, err := unpackArchive(archive)
	if err != nil {
		return nil, err
	}
	return decode(files, nodeName)
}

func decode(files *tree, nodeName string) (*Snapshot, error) {
	files, err := withoutEnclosingFolders(files)
	if err != nil {
		return nil, err
	}
	head, err := readHeader(files)
	if err != nil {
		return nil, err
	}
	reading := &observation.Reading{
		NodeName: cmp.Or(nodeName, head.Node), At: head.TakenAt, PageSize: actuals.Bytes(head.PageSize), IsFull: true,
		Errors: map[actuals.Layer]error{},
	}
	// Decoding these two takes a third of the time, and they are independent.
	var runtimeErr error
	var parts sync.WaitGroup
	var records map[string]*observation.Records
	parts.Go(func() { reading.Runtime, records, runtimeErr = readRuntime(files) })
	objects, err := readAPI(files, reading)
	parts.Wait()
	if err != nil || runtimeErr != nil {
		return nil, cmp.Or(err, runtimeErr)
	}
	if _, ok := files.document(containersFile); !ok {
		reading.Errors[actuals.LayerRuntime] = errors.New("the snapshot has no " + containersFile)
	}
	err = readCgroups(files, objects, reading)
	if err != nil && head.Unreadable[actuals.LayerKernel] == "" {
		return nil, err
	}
	var podCgroups map[string]*cgroup.PodGroups
	if reading.Cgroups != nil {
		podCgroups = reading.Cgroups.Pods
	}
	reading.Pods = observation.GroupByPod(objects, podCgroups, records)
	if reading.Errors[actuals.LayerRuntime] == nil && reading.HasForeignRuntime() {
		reading.Errors[actuals.LayerRuntime] = fmt.Errorf("%s: %w: record it from the socket that kubelet uses", containersFile, observation.ErrForeignRuntime)
	}
	for layer, reason := range head.Unreadable {
		reading.Errors[layer] = errors.New(reason)
	}
	history, err := readHistory(files)
	if err = cmp.Or(err, checkNames(slices.Collect(maps.Keys(podCgroups))...), checkComplete(reading, head)); err != nil {
		return nil, err
	}
	cgroupFiles := cmp.Or(files.children[cgroupDir], newDir(cgroupDir))
	return &Snapshot{Observation: reading, History: history, IsUndated: head.TakenAt.IsZero(), cgroupFiles: cgroupFiles}, nil
}

func readHistory(files *tree) ([]report.PodHistory, error) {
	if doc, ok := files.document(historyFile); ok && len(doc.data) > maxHistory {
		return nil, fmt.Errorf("%s is larger than %d MiB", doc.name, maxHistory>>20)
	}
	return collect(files, historyFile, checkHistoryNames)
}

// snapshotsIn returns the outermost folders that have a pods.json.
func snapshotsIn(files *tree) []*tree {
	if _, ok := files.document(podsFile); ok {
		return []*tree{files}
	}
	var found []*tree
	for _, child := range files.children {
		found = append(found, snapshotsIn(child)...)
	}
	return found
}

func withoutEnclosingFolders(files *tree) (*tree, error) {
	found := snapshotsIn(files)
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("it has no %s: save %s under that name", podsFile, listCommand)
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("it holds %d snapshots: give the directory of one", len(found))
	}
}

func readHeader(files *tree) (header, error) {
	head := header{Version: version, PageSize: defaultPageSize}
	doc, ok := files.document(headerFile)
	if !ok {
		return head, nil
	}
	err := eachObject(doc, func(raw *json.RawMessage) error {
		// Another version's fields need not parse as this one's, so its number is read by itself first.
		_ = json.Unmarshal(*raw, &struct{ Version *int }{&head.Version})
		err := json.Unmarshal(*raw, &head)
		switch size := head.PageSize; {
		case head.Version != version:
			return fmt.Errorf("version %d is unknown; this release of Actuary reads version %d", head.Version, version)
		case err != nil:
			return inPlainWords(err)
		case size < defaultPageSize || size > maxPageSize || size&(size-1) != 0:
			return fmt.Errorf("pageSize %d is not a page size: use what `getconf PAGESIZE` prints on the node", size)
		default:
			return checkNames(head.Node)
		}
	})
	return head, err
}

// readRuntime returns the runtime's version, and its records by the UID of their pod.
func readRuntime(files *tree) (cri.Version, map[string]*observation.Records, error) {
	containers, containersErr := collect(files, containersFile, func(c *cri.Container) error {
		return checkNames(c.ID, c.Name, c.Pod.UID, c.Pod.Namespace, c.Pod.Name)
	})
	sandboxes, sandboxesErr := collect(files, sandboxesFile, func(s *cri.Sandbox) error {
		return checkNames(s.ID, s.Pod.UID, s.Pod.Namespace, s.Pod.Name)
	})
	versions, versionErr := collect(files, versionFile, func(*cri.Version) error { return nil })
	if err := cmp.Or(containersErr, sandboxesErr, versionErr); err != nil {
		return cri.Version{}, nil, err
	}
	_, hasContainers := files.document(containersFile)
	pods := map[string]*observation.Records{}
	podOf := func(ref cri.PodRef) *observation.Records {
		if pods[ref.UID] == nil {
			pods[ref.UID] = &observation.Records{IsStale: !hasContainers}
		}
		return pods[ref.UID]
	}
	for _, container := range containers {
		pod := podOf(container.Pod)
		pod.Containers = append(pod.Containers, container)
	}
	for _, sandbox := range sandboxes {
		pod := podOf(sandbox.Pod)
		pod.Sandboxes = append(pod.Sandboxes, sandbox)
	}
	return cmp.Or(versions...), pods, nil
}

// collect returns the objects in a document, if the snapshot has it.
func collect[T any](files *tree, name string, check func(*T) error) ([]T, error) {
	doc, ok := files.document(name)
	if !ok {
		return nil, nil
	}
	var objects []T
	err := eachObject(doc, func(object *T) error {
		objects = append(objects, *object)
		return check(object)
	})
	return objects, err
}

func readCgroups(files *tree, objects []*corev1.Pod, into *observation.Reading) error {
	dir, err := files.find(cgroupDir)
	if err != nil || !dir.IsDir() {
		return fmt.Errorf("it has no %s directory: copy the node's /sys/fs/cgroup there", cgroupDir)
	}
	if empty, all := countLimitFiles(dir); empty > 0 && 2*empty >= all {
		return fmt.Errorf("%d of its %d memory.max and cpu.max files are empty, as tar and rsync go by the size of 0 "+
			"that the kernel gives them: use `actuary snapshot`, or copy /sys/fs/cgroup with `cp -r` first", empty, all)
	}
	isOurs := map[string]bool{}
	for _, object := range objects {
		isOurs[kubelet.UID(object)] = true
	}
	cgroups := hierarchy.OpenFS(dir)
	into.Cgroups, err = cgroups.Read(func(uid string) bool { return len(isOurs) == 0 || isOurs[uid] })
	switch {
	case errors.Is(err, hierarchy.ErrV1):
		into.Errors[actuals.LayerKernel] = err
	case err != nil:
		into.Errors[actuals.LayerKernel] = fmt.Errorf("%w in the snapshot: copy the node's /sys/fs/cgroup from its root", err)
	default:
		for _, pod := range into.Cgroups.Pods {
			cgroups.Measure(pod)
		}
	}
	return nil
}

// countLimitFiles counts two files that the kernel never leaves empty, in a directory and all below it.
func countLimitFiles(dir *tree) (empty, all int) {
	for name, child := range dir.children {
		emptyBelow, allBelow := countLimitFiles(child)
		empty += emptyBelow
		all += allBelow
		if name == "memory.max" || name == "cpu.max" {
			all++
			if len(child.data) == 0 {
				empty++
			}
		}
	}
	return empty, all
}
