// Package emulated runs a one-node cluster whose control plane is native, and whose kubelet, runtime and kernel
// are in an emulated machine.
package emulated

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"text/template"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/machine"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

//go:embed setup.sh
var setupScript string

// Node is a cluster of one emulated node.
type Node struct {
	profile  Profile
	dir      string
	disk     machine.Disk
	programs tools.Paths

	plane   controlplane.ControlPlane
	machine *machine.Machine
}

// Prepare builds and installs what a node needs. It uses the network only for what is not in the cache.
func Prepare(ctx context.Context, profile Profile, dir string) (*Node, error) {
	disk, err := prepareDisk(ctx, profile)
	if err != nil {
		return nil, err
	}
	programs, err := preparePrograms(ctx, profile)
	if err != nil {
		return nil, err
	}
	return &Node{profile: profile, dir: dir, disk: disk, programs: programs}, nil
}

func prepareDisk(ctx context.Context, profile Profile) (machine.Disk, error) {
	release := tools.Trixie
	if profile.CgroupV1 {
		release = tools.Bookworm
	}
	return machine.PrepareDisk(ctx, "node", release, "runc", "crun", "containerd", "containernetworking-plugins")
}

func preparePrograms(ctx context.Context, profile Profile) (tools.Paths, error) {
	programs, err := tools.AllGo(ctx, "etcd", "containerd", "containerd-shim-runc-v2", "ctr", "crictl")
	if err != nil {
		return nil, err
	}
	if programs["runc"], err = tools.Go(ctx, cmp.Or(profile.RuncTool, "runc")); err != nil {
		return nil, err
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"} {
		if programs[name], err = kubernetesProgram(ctx, profile, name); err != nil {
			return nil, err
		}
	}
	return programs, nil
}

func kubernetesProgram(ctx context.Context, profile Profile, name string) (string, error) {
	switch version := profile.CondaKubernetes; {
	case version != "":
		bin, err := tools.Conda(ctx, "kubernetes-old", "kubernetes-server="+version, "kubernetes-node="+version)
		return filepath.Join(bin, name), err
	case profile.BuiltKubernetes != "":
		return tools.Go(ctx, name+"-"+profile.BuiltKubernetes)
	case name == "kubelet" && profile.KubeletTool != "":
		return tools.Go(ctx, profile.KubeletTool)
	default:
		return tools.Go(ctx, name)
	}
}

// Start starts the cluster in the caller's network namespace, and waits until pods can be created.
func (n *Node) Start(ctx context.Context) error {
	if err := machine.MakeLink(ctx); err != nil {
		return err
	}
	var steps errgroup.Group
	steps.Go(func() error { return n.boot(ctx) })
	steps.Go(func() error {
		if err := n.plane.Start(ctx, controlplane.Options{Dir: n.dir, Address: machine.HostIP, Programs: n.programs}); err != nil {
			return err
		}
		return n.plane.StartControllers(ctx)
	})
	if err := errors.Join(steps.Wait(), ctx.Err()); err != nil {
		return err
	}
	if err := n.join(ctx); err != nil {
		return err
	}
	return n.plane.WaitFor(ctx, "the node to be ready", n.ready)
}

// Stop ends all that Start started.
func (n *Node) Stop() {
	if n.machine != nil {
		n.machine.Stop()
	}
	n.plane.Stop()
}

func (n *Node) boot(ctx context.Context) (err error) {
	payload := filepath.Join(n.dir, "payload")
	programs := tools.Paths{"bin/kubelet": n.programs["kubelet"], "bin/crictl": n.programs["crictl"], "sbin/runc": n.programs["runc"]}
	if !n.profile.OldContainerd {
		maps.Copy(programs, tools.Paths{
			"bin/containerd": n.programs["containerd"], "bin/ctr": n.programs["ctr"], "bin/containerd-shim-runc-v2": n.programs["containerd-shim-runc-v2"],
		})
	}
	if err := tools.CopyPrograms(ctx, payload, programs); err != nil {
		return err
	}
	if err := image.Build(ctx, filepath.Join(payload, "workload.tar"), image.Workload, "test/cmd/workload"); err != nil {
		return err
	}
	options := machine.Options{Dir: n.dir, Disk: n.disk, Payload: payload, CPUs: n.profile.CPUs}
	if n.profile.CgroupV1 {
		options.KernelArgs = "systemd.unified_cgroup_hierarchy=0"
	}
	n.machine, err = machine.Boot(ctx, options)
	return err
}

func (n *Node) join(ctx context.Context) error {
	var script strings.Builder
	err := template.Must(template.New("setup").Parse(setupScript)).Execute(&script, struct {
		Profile
		Payload, SandboxImage, NodeIP, ServiceIP, APIAddress, Kubeconfig string
	}{
		Profile: n.profile, Payload: machine.PayloadDir, SandboxImage: image.Workload, NodeIP: machine.GuestIP,
		ServiceIP: controlplane.ServiceIP, APIAddress: strings.TrimPrefix(n.plane.Admin.Host, "https://"),
		Kubeconfig: controlplane.Kubeconfig(n.plane.Admin, n.plane.NodeToken),
	})
	if err != nil {
		return err
	}
	_, err = n.machine.Run(ctx, strings.NewReader(script.String()), "cat >/setup.sh && sh /setup.sh")
	return err
}

func (n *Node) ready(ctx context.Context) error {
	core := n.plane.Client.CoreV1()
	node, err := core.Nodes().Get(ctx, controlplane.NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return errors.New(condition.Message)
		}
	}
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("it has the taint %s", node.Spec.Taints[0].Key)
	}
	_, err = core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
	return err
}
