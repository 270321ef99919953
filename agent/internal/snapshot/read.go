package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

const (
	defaultPageSize = 4 << 10
	maxPageSize     = 256 << 10
)

// Snapshot is a recorded node.
type Snapshot struct {
	Observation *verify.Observation
	Cgroups     *cgroup.Hierarchy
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
	files, err := withoutEnclosingFolder(files)
	if err != nil {
		return nil, err
	}
	head, err := readHeader(files)
	if err != nil {
		return nil, err
	}
	observation := &verify.Observation{
		NodeName: cmp.Or(nodeName, head.Node), At: head.TakenAt.Time, PageSize: actuals.Bytes(head.PageSize), Errors: map[actuals.Layer]error{},
	}
	// Decoding these two takes a third of the time, and they are independent.
	var runtimeErr error
	var reading sync.WaitGroup
	reading.Go(func() { observation.Runtime, runtimeErr = readRuntime(files) })
	err = readAPI(files, observation)
	if reading.Wait(); err != nil || runtimeErr != nil {
		return nil, cmp.Or(err, runtimeErr)
	}
	if _, ok := files.document(containersFile); !ok {
		observation.Errors[actuals.LayerRuntime] = errors.New("the snapshot has no " + containersFile)
	}
	cgroups, err := readCgroups(files, observation)
	if err != nil && head.Unreadable[actuals.LayerKernel] == "" {
		return nil, err
	}
	for layer, reason := range head.Unreadable {
		observation.Errors[layer] = errors.New(reason)
	}
	return &Snapshot{Observation: observation, Cgroups: cgroups}, nil
}

func withoutEnclosingFolder(files *tree) (*tree, error) {
	if _, ok := files.document(podsFile); ok {
		return files, nil
	}
	var found []*tree
	for _, child := range files.children {
		if _, ok := child.document(podsFile); ok {
			found = append(found, child)
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("it has no %s: save `kubectl get pods -A --field-selector spec.nodeName=NODE -o json` under that name", podsFile)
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
			return err
		case size < defaultPageSize || size > maxPageSize || size&(size-1) != 0:
			return fmt.Errorf("pageSize %d is not a page size: use what `getconf PAGESIZE` prints on the node", size)
		default:
			return nil
		}
	})
	return head, err
}

// readRuntime returns nil if the snapshot has nothing from the runtime.
func readRuntime(files *tree) (*verify.Runtime, error) {
	var runtime verify.Runtime
	var versions []cri.Version
	err := cmp.Or(
		collect(files, containersFile, &runtime.Containers),
		collect(files, sandboxesFile, &runtime.Sandboxes),
		collect(files, versionFile, &versions))
	if _, ok := files.document(containersFile); err != nil || !ok && len(runtime.Sandboxes) == 0 {
		return nil, err
	}
	if len(versions) > 0 {
		runtime.Version = versions[0]
	}
	return &runtime, nil
}

// collect appends the objects in a document, if the snapshot has it.
func collect[T any](files *tree, name string, into *[]T) error {
	doc, ok := files.document(name)
	if !ok {
		return nil
	}
	return eachObject(doc, func(object *T) error {
		*into = append(*into, *object)
		return nil
	})
}

func readCgroups(files *tree, into *verify.Observation) (*cgroup.Hierarchy, error) {
	dir, err := files.find(cgroupDir)
	if err != nil || !dir.IsDir() {
		return cgroup.OpenFS(newDir(cgroupDir)), fmt.Errorf("it has no %s directory: copy the node's /sys/fs/cgroup there", cgroupDir)
	}
	cgroups, pods := cgroup.OpenFS(dir), into.PodsByUID()
	into.Cgroups, err = cgroups.Read(func(uid string) bool { return len(pods) == 0 || pods[uid] != nil })
	switch {
	case errors.Is(err, cgroup.ErrV1):
		into.Errors[actuals.LayerKernel] = err
	case err != nil:
		into.Errors[actuals.LayerKernel] = fmt.Errorf("%w in the snapshot: copy the node's /sys/fs/cgroup from its root", err)
	}
	return cgroups, nil
}
