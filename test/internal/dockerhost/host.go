// Package dockerhost runs Docker in an emulated machine, with a kind node image that is assembled offline.
//
// It is for hosts with no Docker, no registry or only cgroup v1. kind and the Docker client run natively.
package dockerhost

import (
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/machine"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

// Profile is the name by which testnode knows this machine.
const Profile = "kind"

// ConfigFile is the kind configuration that Start leaves in the host's directory.
const ConfigFile = "kind.yaml"

//go:embed kind.yaml
var kindConfig string

// Host is the machine.
type Host struct {
	dir       string
	disk      machine.Disk
	nodeImage string
	programs  tools.Paths
	machine   *machine.Machine
}

// Prepare builds and installs what the machine needs. It uses the network only for what is not in the cache.
func Prepare(ctx context.Context, dir string) (*Host, error) {
	h := &Host{dir: dir}
	var err error
	if h.disk, err = machine.PrepareDisk(ctx, "docker", tools.Trixie, "docker.io", "docker-cli"); err != nil {
		return nil, err
	}
	if h.programs, err = tools.AllGo(ctx, append(nodePrograms(), "runc", "kind")...); err != nil {
		return nil, err
	}
	h.nodeImage, err = assembleNodeImage(ctx, h.programs["ctr"])
	return h, err
}

// Start boots the machine in the caller's network namespace, and waits until Docker has the node image.
func (h *Host) Start(ctx context.Context) (err error) {
	payload := filepath.Join(h.dir, "payload")
	delete(h.programs, "kind")
	if err := tools.CopyPrograms(ctx, filepath.Join(payload, "bin"), h.programs); err != nil {
		return err
	}
	if err := tools.CopyPrograms(ctx, payload, tools.Paths{"node.tar": h.nodeImage}); err != nil {
		return err
	}
	if err := image.Build(ctx, filepath.Join(payload, "workload.tar"), image.Workload, "test/cmd/workload"); err != nil {
		return err
	}
	if err := machine.MakeLink(ctx); err != nil {
		return err
	}
	if h.machine, err = machine.Boot(ctx, machine.Options{Dir: h.dir, Disk: h.disk, Payload: payload}); err != nil {
		return err
	}
	// Docker listens without TLS, on a link that only this network namespace can reach.
	_, err = h.machine.Run(ctx, nil, fmt.Sprintf(`set -e
		echo nameserver 127.0.0.1 >/etc/resolv.conf
		modprobe br_netfilter
		systemd-run --unit dockerd --property Type=notify --property Delegate=yes --property TimeoutStartSec=600 \
			dockerd --host unix:///run/docker.sock --host tcp://%s:2375 --tls=false
		docker import --change 'ENV container=docker PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin' --change 'STOPSIGNAL SIGRTMIN+3' \
			--change 'ENTRYPOINT ["/usr/local/bin/entrypoint", "/usr/lib/systemd/systemd"]' %s/node.tar actuary.test/node:1`,
		machine.GuestIP, machine.PayloadDir))
	if err != nil {
		return err
	}
	return tools.WriteFiles(h.dir, map[string]string{ConfigFile: kindConfig, "bin/docker": h.client()})
}

// client returns a script that runs the machine's own Docker client natively, with the machine's libraries.
func (h *Host) client() string {
	libraries := filepath.Join(h.disk.Tree, "usr/lib/x86_64-linux-gnu")
	return strings.Join([]string{
		"#!/bin/sh\nexec", process.Quote(filepath.Join(libraries, "ld-linux-x86-64.so.2")), "--library-path", process.Quote(libraries),
		process.Quote(filepath.Join(h.disk.Tree, "usr/bin/docker")), "--host", "tcp://" + machine.GuestIP + ":2375", `"$@"` + "\n",
	}, " ")
}

// Stop powers the machine off.
func (h *Host) Stop() {
	if h.machine != nil {
		h.machine.Stop()
	}
}
