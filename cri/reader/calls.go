package reader

import (
	"context"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/cri"
)

func (r *reader) Version(ctx context.Context, _ *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	runtime, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	version, err := runtime.Version(ctx)
	return &runtimeapi.VersionResponse{RuntimeName: version.Name, RuntimeVersion: version.Version, RuntimeApiVersion: "v1"}, err
}

// ListPodSandbox filters by the pod's UID alone. A filter by another label would tell that label's value.
func (r *reader) ListPodSandbox(ctx context.Context, request *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	runtime, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	sandboxes, err := runtime.Sandboxes(ctx, request.GetFilter().GetLabelSelector()[cri.PodUIDLabel])
	response := &runtimeapi.ListPodSandboxResponse{}
	for _, sandbox := range sandboxes {
		state := runtimeapi.PodSandboxState_SANDBOX_NOTREADY
		if sandbox.Ready {
			state = runtimeapi.PodSandboxState_SANDBOX_READY
		}
		response.Items = append(response.Items, &runtimeapi.PodSandbox{
			Id: sandbox.ID, State: state, CreatedAt: sandbox.CreatedAt.UnixNano(), RuntimeHandler: sandbox.Handler,
			Metadata:    &runtimeapi.PodSandboxMetadata{Uid: sandbox.Pod.UID, Namespace: sandbox.Pod.Namespace, Name: sandbox.Pod.Name},
			Annotations: map[string]string{cri.SourceAnnotation: sandbox.Source},
		})
	}
	return response, err
}

// ListContainers filters by the pod's UID, and by the container's ID and state.
func (r *reader) ListContainers(ctx context.Context, request *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	runtime, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	filter := request.GetFilter()
	containers, err := runtime.Containers(ctx, filter.GetLabelSelector()[cri.PodUIDLabel])
	response := &runtimeapi.ListContainersResponse{}
	for _, container := range containers {
		hasID := filter.GetId() == "" || filter.GetId() == container.ID
		hasState := filter.GetState() == nil || filter.GetState().GetState() == stateOf(container)
		if hasID && hasState {
			response.Containers = append(response.Containers, &runtimeapi.Container{
				Id: container.ID, State: stateOf(container), Metadata: &runtimeapi.ContainerMetadata{Name: container.Name}, Labels: container.Pod.Labels(),
			})
		}
	}
	return response, err
}

func (r *reader) ContainerStatus(ctx context.Context, request *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	runtime, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	container, err := runtime.Inspect(ctx, request.GetContainerId())
	if err != nil {
		return nil, err
	}
	status := &runtimeapi.ContainerStatus{
		Id: container.ID, State: stateOf(container), Metadata: &runtimeapi.ContainerMetadata{Name: container.Name}, Labels: container.Pod.Labels(),
	}
	if record := container.Record; record != nil {
		status.Resources = &runtimeapi.ContainerResources{Linux: &runtimeapi.LinuxContainerResources{
			CpuShares: int64(record.Shares), CpuQuota: int64(record.Quota), CpuPeriod: int64(record.Period),
			MemoryLimitInBytes: int64(record.MemoryLimit), CpusetCpus: record.CPUs, Unified: record.Unified,
		}}
	}
	info, err := container.Verbose()
	return &runtimeapi.ContainerStatusResponse{Status: status, Info: info}, err
}

func (r *reader) UpdateContainerResources(
	ctx context.Context, request *runtimeapi.UpdateContainerResourcesRequest,
) (*runtimeapi.UpdateContainerResourcesResponse, error) {
	empty := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: request.GetContainerId(), Linux: &runtimeapi.LinuxContainerResources{}}
	if !proto.Equal(request, empty) {
		return nil, errHasChanges
	}
	runtime, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &runtimeapi.UpdateContainerResourcesResponse{}, runtime.Reapply(ctx, request.GetContainerId())
}

func stateOf(container cri.Container) runtimeapi.ContainerState {
	if state, isKnown := runtimeapi.ContainerState_value[string(container.State)]; isKnown {
		return runtimeapi.ContainerState(state)
	}
	return runtimeapi.ContainerState_CONTAINER_UNKNOWN
}
