package agent

import (
	"cmp"
	"errors"
	"path/filepath"

	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/internal/check"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/internal/settle"
	"github.com/kube-actuary/actuary/agent/internal/state"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/internal/writers"
)

// Node says where the layers of a live node are.
type Node struct {
	// Name is the name of its Node object.
	Name string
	// API returns how to reach the API server, or why that is not possible.
	API func() (*rest.Config, error)
	// HostRoot is where the node's root directory is mounted. The default is "/".
	HostRoot string
	// CgroupRoot is where its cgroups are mounted. The default is sys/fs/cgroup under HostRoot.
	CgroupRoot string
	// CRISocket is the runtime's socket. By default the usual ones under HostRoot are tried.
	CRISocket string
	// NoCRI leaves the runtime alone, and compares the API with the kernel only.
	NoCRI bool
	// StateDir is where the daemon keeps pods' sizes at creation. Other checks only read it. It may be empty.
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
	return kube.NewClient(config, n.Name)
}

func (n Node) cgroupRoot() string {
	return cmp.Or(n.CgroupRoot, filepath.Join(cmp.Or(n.HostRoot, "/"), "sys/fs/cgroup"))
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

// checker returns one for checks that write nothing, and the runtime for the caller to close.
func (n Node) checker(api observe.API) (*check.Checker, *observe.Runtime, error) {
	known, err := writers.Load(n.KnownWriters)
	if err != nil {
		return nil, nil, err
	}
	// Without the state, the report says that the sizes at creation are not known.
	remembered, _ := state.Read(n.StateDir)
	runtime, options := n.runtime(), verify.Options{RuntimeStandsIn: true, KnownWriters: known, Created: remembered.Created}
	return check.New(observe.New(n.Name, api, n.cgroupRoot(), runtime), settle.DefaultTimes(), options), runtime, nil
}
