// Package agent checks that the kernel enforces the CPU and memory that Kubernetes says a node's pods have.
//
// Check and CheckSnapshot give one report. Run is the daemon.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/internal/check"
	"github.com/kube-actuary/actuary/agent/internal/kube"
	"github.com/kube-actuary/actuary/agent/internal/observe"
	"github.com/kube-actuary/actuary/agent/internal/settle"
	"github.com/kube-actuary/actuary/agent/internal/snapshot"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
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

// Check checks a live node once. It can take 15 seconds, as a difference is reported only when it has lasted.
// What cannot be read is in the report; the only error is that ctx ended.
func Check(ctx context.Context, node Node) (*report.Report, error) {
	runtime := node.runtime()
	defer runtime.Close()
	observer := observe.New(node.Name, node.directAPI(), node.cgroupRoot(), runtime)
	return check.New(observer, settle.DefaultTimes(), verify.Options{RuntimeStandsIn: true}).Once(ctx)
}

// CheckSnapshot checks the node that is recorded in a directory or a .tar.gz. nodeName picks among the pods
// of several nodes, and may be empty.
func CheckSnapshot(path, nodeName string) (*report.Report, error) {
	recorded, err := snapshot.Open(path, nodeName)
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", path, err)
	}
	return check.Recorded(recorded.Observation, recorded.Cgroups), nil
}

// CheckArchive is CheckSnapshot for a .tar.gz stream.
func CheckArchive(archive io.Reader, nodeName string) (*report.Report, error) {
	recorded, err := snapshot.Read(archive, nodeName)
	if err != nil {
		return nil, fmt.Errorf("snapshot: %w", err)
	}
	return check.Recorded(recorded.Observation, recorded.Cgroups), nil
}

// Snapshot records a live node as a .tar.gz that holds no environment, command, mount or foreign annotation.
// It returns the report on what it recorded, which says what could not be read.
func Snapshot(ctx context.Context, node Node, out io.Writer) (*report.Report, error) {
	runtime := node.runtime()
	defer runtime.Close()
	observer := observe.New(node.Name, node.directAPI(), node.cgroupRoot(), runtime)
	observation := observer.Observe(ctx, observe.Focus{})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := snapshot.Write(out, observation, os.DirFS(node.cgroupRoot())); err != nil {
		return nil, fmt.Errorf("writing the snapshot: %w", err)
	}
	return check.Recorded(observation, observer.Cgroups()), nil
}

// Watch checks a live node twice a second until ctx ends, and gives each report to deliver. It writes nothing.
func Watch(ctx context.Context, node Node, deliver func(*report.Report)) {
	const interval = 500 * time.Millisecond
	runtime := node.runtime()
	defer runtime.Close()
	client, err := node.client()
	var api observe.API = observe.NoAPI{Reason: err}
	if err == nil {
		watch := kube.NewWatch(client, func() {})
		var watching sync.WaitGroup
		defer watching.Wait()
		watching.Go(func() { watch.Run(ctx) })
		api = watch
	}
	checker := check.New(observe.New(node.Name, api, node.cgroupRoot(), runtime), settle.DefaultTimes(), verify.Options{RuntimeStandsIn: true})
	checker.Follow(ctx, interval, deliver)
}
