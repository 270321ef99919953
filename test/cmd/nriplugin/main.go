// Command nriplugin is an NRI plugin that rounds 1536 CPU shares up to 1540, at creation and on update.
// It also gives a pod named starved 32Mi of memory at each start, whatever that asks for.
package main

import (
	"context"
	"log"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
)

const (
	askedShares   = 1536
	roundedShares = 1540
	starvedPod    = "starved"
	starvedMemory = 32 << 20
)

type rounder struct{}

// The stub finds a plugin's handlers by their signatures, and would pass over a wrong one in silence.
var _ interface {
	stub.SynchronizeInterface
	stub.CreateContainerInterface
	stub.UpdateContainerInterface
} = rounder{}

func (rounder) Synchronize(context.Context, []*api.PodSandbox, []*api.Container) ([]*api.ContainerUpdate, error) {
	log.Print("registered")
	return nil, nil
}

func (rounder) CreateContainer(_ context.Context, pod *api.PodSandbox, container *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	adjustment := &api.ContainerAdjustment{}
	if container.GetLinux().GetResources().GetCpu().GetShares().GetValue() == askedShares {
		adjustment.SetLinuxCPUShares(roundedShares)
	}
	if pod.GetName() == starvedPod {
		adjustment.SetLinuxMemoryLimit(starvedMemory)
	}
	return adjustment, nil, nil
}

func (rounder) UpdateContainer(_ context.Context, _ *api.PodSandbox, container *api.Container, resources *api.LinuxResources) ([]*api.ContainerUpdate, error) {
	if resources.GetCpu().GetShares().GetValue() != askedShares {
		return nil, nil
	}
	update := &api.ContainerUpdate{ContainerId: container.GetId()}
	update.SetLinuxCPUShares(roundedShares)
	return []*api.ContainerUpdate{update}, nil
}

func main() {
	plugin, err := stub.New(rounder{}, stub.WithPluginName("rounder"), stub.WithPluginIdx("10"))
	if err == nil {
		err = plugin.Run(context.Background())
	}
	log.Fatal(err)
}
