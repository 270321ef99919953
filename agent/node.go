package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observe"
	"github.com/kube-actuary/actuary/agent/track"
	"github.com/kube-actuary/actuary/agent/track/state"
	"github.com/kube-actuary/actuary/agent/verify/writers"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

// Node says where the layers of a live node are.
type Node struct {
	// Name is the name of its Node object.
	Name string
	// API returns how to reach the API server, or why that is not possible.
	API func() (*rest.Config, error)
	// ConfineReads reads pods in the name of the node, for an account that may not read the pods of others.
	ConfineReads bool
	// HostRoot is where the node's root directory is mounted. The default is "/".
	HostRoot string
	// CgroupRoot is where its cgroups are mounted. The default is sys/fs/cgroup under HostRoot.
	CgroupRoot string
	// CRISocket is the runtime's socket. By default the usual ones under HostRoot are tried.
	CRISocket string
	// NoCRI leaves the runtime alone, and compares the API with the kernel only.
	NoCRI bool
	// StateDir is where the daemon keeps pods' sizes at creation, and their history. Other checks only read it. It may
	// be empty: those checks then look for the history in var/lib/actuary under HostRoot.
	StateDir string
	// KnownWriters is a YAML file that lists what may change cgroups besides kubelet. It may be empty.
	KnownWriters string
}

func (n Node) client() (*kube.Client, error) {
	if n.API == nil {
		return nil, errors.New("no API server is configured")
	}
	config, err := n.API()
	if err != nil {
		return nil, err
	}
	client, err := kube.NewClient(config, n.Name)
	if err == nil {
		client.ConfineReads = n.ConfineReads
	}
	return client, err
}

func (n Node) cgroupRoot() string {
	return cmp.Or(n.CgroupRoot, filepath.Join(cmp.Or(n.HostRoot, "/"), "sys/fs/cgroup"))
}

// hasPodCgroups tells a node from any other machine.
func (n Node) hasPodCgroups() bool {
	_, err := hierarchy.Open(n.cgroupRoot()).Read(func(string) bool { return true })
	return err == nil
}

func (n Node) runtime() *observe.Runtime {
	return &observe.Runtime{Socket: n.CRISocket, HostRoot: cmp.Or(n.HostRoot, "/"), Disabled: n.NoCRI}
}

// directAPI reads from the API server on each call.
func (n Node) directAPI() observe.API {
	client, err := n.client()
	if err != nil {
		return observe.NoAPI{Reason: err}
	}
	return client
}

// checker returns one for checks that write nothing, and the runtime for the caller to close. It completes the options.
func (n Node) checker(api observe.API, options track.Options) (*track.Checker, *observe.Runtime, error) {
	known, err := loadKnownWriters(n.KnownWriters)
	if err != nil {
		return nil, nil, err
	}
	// Without the state, the report says that the sizes at creation are not known.
	remembered, _ := state.Read(n.StateDir)
	runtime := n.runtime()
	options.KnownWriters = known
	options.State = state.InMemory(remembered)
	return track.NewChecker(observe.New(n.Name, api, n.cgroupRoot(), runtime), options), runtime, nil
}

// loadKnownWriters reads a YAML list of writers. An empty path gives none.
func loadKnownWriters(path string) (*writers.Known, error) {
	if path == "" {
		return &writers.Known{}, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("known writers: %w", err)
	}
	known, err := writers.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("known writers in %s: %w", path, err)
	}
	return known, nil
}
