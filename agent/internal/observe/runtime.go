package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	records map[string]record
}

type record struct {
	container cri.Container
	readAt    time.Time
}

// Close releases the connection. A later reading makes a new one.
func (r *Runtime) Close() {
	if r.client != nil {
		_ = r.client.Close()
	}
	// A restarted runtime may have other records, or be on another socket.
	r.client, r.records = nil, nil
}

// Reapply has the runtime apply a container's recorded resources again.
func (r *Runtime) Reapply(ctx context.Context, containerID string) error {
	if r.client == nil {
		return errors.New("the runtime is not connected")
	}
	return r.client.Reapply(ctx, containerID)
}

// read can return both a result and an error, if only some containers could not be read.
func (r *Runtime) read(ctx context.Context, isOurs, changed func(podUID string) bool) (*verify.Runtime, error) {
	if r.Disabled {
		return nil, errors.New("it is turned off by --no-cri")
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	state, err := r.list(ctx, isOurs)
	if err != nil {
		r.Close()
		return nil, explainRuntime(err)
	}
	return state, explainRuntime(r.inspect(ctx, state, changed))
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

func (r *Runtime) list(ctx context.Context, isOurs func(string) bool) (*verify.Runtime, error) {
	if r.client == nil {
		if err := r.connect(ctx, isOurs); err != nil {
			return nil, err
		}
	}
	sandboxes, err := r.client.Sandboxes(ctx)
	if err != nil {
		return nil, err
	}
	containers, err := r.client.Containers(ctx)
	if err != nil {
		return nil, err
	}
	return &verify.Runtime{Version: r.version, Sandboxes: sandboxes, Containers: containers}, nil
}

// inspect completes the listed containers, and returns the first failure to do so.
func (r *Runtime) inspect(ctx context.Context, state *verify.Runtime, changed func(string) bool) error {
	now := time.Now()
	records := make([]record, len(state.Containers))
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for i, listed := range state.Containers {
		known, ok := r.records[listed.ID]
		if ok && known.container.State == listed.State &&
			(listed.State == cri.Exited || now.Sub(known.readAt) < maxRecordAge && !changed(listed.Pod.UID)) {
			records[i] = known
			continue
		}
		calls.Go(func() error {
			container, err := r.client.Inspect(ctx, listed.ID)
			switch {
			case errors.Is(err, cri.ErrNotFound):
				return nil
			case err != nil:
				records[i] = record{container: listed}
				return err
			}
			records[i] = record{container: container, readAt: now}
			return nil
		})
	}
	err := calls.Wait()

	records = slices.DeleteFunc(records, func(rec record) bool { return rec.container.ID == "" })
	r.records, state.Containers = make(map[string]record, len(records)), state.Containers[:0]
	for _, rec := range records {
		state.Containers = append(state.Containers, rec.container)
		if !rec.readAt.IsZero() {
			r.records[rec.container.ID] = rec
		}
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
