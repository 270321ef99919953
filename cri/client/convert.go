package client

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/cri"
)

// This file takes from CRI's messages what the types of package cri hold, and so drops all else.

func sandboxOf(item *runtimeapi.PodSandbox) cri.Sandbox {
	pod := item.GetMetadata()
	return cri.Sandbox{
		ID:        item.GetId(),
		Pod:       cri.PodRef{UID: pod.GetUid(), Namespace: pod.GetNamespace(), Name: pod.GetName()},
		Ready:     item.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY,
		CreatedAt: time.Unix(0, item.GetCreatedAt()).UTC(),
		Handler:   item.GetRuntimeHandler(),
		Source:    item.GetAnnotations()[cri.SourceAnnotation],
	}
}

// identified is what CRI's Container and ContainerStatus have in common.
type identified interface {
	GetId() string
	GetMetadata() *runtimeapi.ContainerMetadata
	GetLabels() map[string]string
	GetState() runtimeapi.ContainerState
}

func identify(c identified) cri.Container {
	return cri.Container{ID: c.GetId(), Name: c.GetMetadata().GetName(), Pod: cri.PodFromLabels(c.GetLabels()), State: cri.State(c.GetState().String())}
}

func containerOf(response *runtimeapi.ContainerStatusResponse) cri.Container {
	container := identify(response.GetStatus())
	r := response.GetStatus().GetResources().GetLinux()
	container.Record = cri.Resources{
		Shares: cri.Shares(r.GetCpuShares()), Quota: cri.Microseconds(r.GetCpuQuota()), Period: cri.Microseconds(r.GetCpuPeriod()),
		MemoryLimit: cri.Bytes(r.GetMemoryLimitInBytes()), CPUs: r.GetCpusetCpus(), Unified: r.GetUnified(),
	}.OrNil()
	container.ParseVerbose(response.GetInfo())
	return container
}
