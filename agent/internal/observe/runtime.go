package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/cri"
)

const (
	// callTimeout allows for a runtime that is busy. One that is stalled on an update blocks reads for good.
	callTimeout = 5 * time.Second
	// readTimeout bounds a whole reading, however many containers stall.
	readTimeout = 20 * time.Second
	// parallelCalls lets a reading go on past a stalled container without crowding out kubelet.
	parallelCalls = 4
	// maxRecordAge is how long a record that changes with no trace in the API or the kernel can go unseen.
	maxRecordAge = 10 * time.Minute
)

// Runtime reads the container runtime, and asks about a container only if it is new or may have changed.
type Runtime struct {
	// Socket is the CRI socket, or "" to find one under HostRoot.
	Socket, HostRoot string
	// Disabled leaves the runtime alone.
	Disabled bool

	client  *cri.Client
	version cri.Version
	// pods is by UID.
	pods map[string]*podRecords
}

type podRecords struct {
	sandboxes  []cri.Sandbox
	containers []record
}

type record struct {
	container cri.Container
	// readAt is zero if the container is only listed.
	readAt time.Time
}

// Close releases the connection. A later reading makes a new one.
func (r *Runtime) Close() {
	if r.client != nil {
		_ = r.client.Close()
	}
	// A restarted runtime may have other records, or be on another socket.
	r.client, r.pods = nil, nil
}

// Reapply has the runtime apply a container's recorded resources again.
func (r *Runtime) Reapply(ctx context.Context, containerID string) error {
	if r.client == nil {
		return errors.New("the runtime is not connected")
	}
	return r.client.Reapply(ctx, containerID)
}

// readAll can return both a result and an error, if only some containers could not be read.
func (r *Runtime) readAll(ctx context.Context, isOurs, changed func(podUID string) bool) (*verify.Runtime, error) {
	if r.Disabled {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var err error
	if r.client == nil {
		err = r.connect(ctx, isOurs)
	}
	listed := map[string]*podRecords{}
	if err == nil {
		err = r.list(ctx, "", listed)
	}
	if err != nil {
		r.Close()
		return nil, explainRuntime(err)
	}
	err = r.inspect(ctx, listed, changed)
	r.pods = listed
	return r.stateOf(maps.Keys(listed)), explainRuntime(err)
}

// readSome is readAll for the pods in changed, after a reading that worked. Those that are false come from the cache.
func (r *Runtime) readSome(ctx context.Context, changed map[string]bool) (*verify.Runtime, error) {
	if r.Disabled {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	// On a quiet node this is all that shows that the runtime is still there.
	_, err := r.client.Version(ctx)
	listed := map[string]*podRecords{}
	for uid, isChanged := range changed {
		if isChanged && err == nil {
			err = r.list(ctx, uid, listed)
		}
	}
	if err != nil {
		r.Close()
		return nil, explainRuntime(err)
	}
	err = r.inspect(ctx, listed, func(uid string) bool { return changed[uid] })
	for uid, isChanged := range changed {
		if isChanged {
			delete(r.pods, uid)
		}
	}
	maps.Copy(r.pods, listed)
	return r.stateOf(maps.Keys(changed)), explainRuntime(err)
}

func (r *Runtime) stateOf(uids iter.Seq[string]) *verify.Runtime {
	state := &verify.Runtime{Version: r.version}
	for uid := range uids {
		if pod := r.pods[uid]; pod != nil {
			state.Sandboxes = append(state.Sandboxes, pod.sandboxes...)
			for _, known := range pod.containers {
				state.Containers = append(state.Containers, known.container)
			}
		}
	}
	return state
}

func (r *Runtime) connect(ctx context.Context, isOurs func(string) bool) (err error) {
	if r.Socket == "" {
		r.client, err = cri.Find(ctx, r.HostRoot, callTimeout, isOurs)
	} else {
		r.client, err = cri.Dial(ctx, r.Socket, callTimeout)
	}
	if err != nil {
		return err
	}
	r.version, err = r.client.Version(ctx)
	return err
}

// list adds what the runtime lists for one pod, or with "" for all.
func (r *Runtime) list(ctx context.Context, podUID string, into map[string]*podRecords) error {
	sandboxes, err := r.client.Sandboxes(ctx, podUID)
	if err != nil {
		return err
	}
	containers, err := r.client.Containers(ctx, podUID)
	of := func(pod cri.PodRef) *podRecords {
		// A runtime that ignores the filter must not list a pod twice.
		if podUID != "" && pod.UID != podUID {
			return &podRecords{}
		}
		if into[pod.UID] == nil {
			into[pod.UID] = &podRecords{}
		}
		return into[pod.UID]
	}
	for _, sandbox := range sandboxes {
		pod := of(sandbox.Pod)
		pod.sandboxes = append(pod.sandboxes, sandbox)
	}
	for _, container := range containers {
		pod := of(container.Pod)
		pod.containers = append(pod.containers, record{container: container})
	}
	return err
}

// known returns the last record of a listed container, if that can still serve.
func (r *Runtime) known(listed cri.Container, podChanged bool) (record, bool) {
	if pod := r.pods[listed.Pod.UID]; pod != nil {
		for _, known := range pod.containers {
			if known.container.ID == listed.ID && known.container.State == listed.State && !known.readAt.IsZero() {
				return known, listed.State == cri.Exited || time.Since(known.readAt) < maxRecordAge && !podChanged
			}
		}
	}
	return record{}, false
}

// inspect completes the listed containers, drops those that have gone, and returns the first failure.
func (r *Runtime) inspect(ctx context.Context, listed map[string]*podRecords, changed func(string) bool) error {
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for uid, pod := range listed {
		podChanged := changed(uid)
		for i := range pod.containers {
			slot := &pod.containers[i]
			if known, ok := r.known(slot.container, podChanged); ok {
				*slot = known
				continue
			}
			calls.Go(func() error {
				container, err := r.client.Inspect(ctx, slot.container.ID)
				if err != nil && !errors.Is(err, cri.ErrNotFound) {
					return err
				}
				*slot = record{container: container, readAt: time.Now()}
				return nil
			})
		}
	}
	err := calls.Wait()
	for _, pod := range listed {
		pod.containers = slices.DeleteFunc(pod.containers, func(gone record) bool { return gone.container.ID == "" })
	}
	return err
}

// explainRuntime adds to a failure what to do about it.
func explainRuntime(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cri.ErrNoSocket), errors.Is(err, fs.ErrNotExist), errors.Is(err, cri.ErrNotCRI):
		return fmt.Errorf("%w: give the socket that kubelet uses as --cri-socket, and in a pod mount its directory", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: run as root", err)
	default:
		return fmt.Errorf("%w: check that the runtime is up", err)
	}
}
