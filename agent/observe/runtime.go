package observe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cri"
	"github.com/kube-actuary/actuary/cri/client"
)

const (
	// patience is how long a pass of the daemon waits for the runtime. The kernel's values need no record to be judged.
	patience = 150 * time.Millisecond
	// retryAfter spaces the attempts to read a runtime that has failed.
	retryAfter = time.Second
)

// ErrRuntimePending means that the first reading of the runtime is still under way.
var ErrRuntimePending = errors.New("it has not answered yet")

// Runtime keeps the runtime's records of each pod. It reads them in the background, so that a slow runtime delays no verdict.
type Runtime struct {
	// Socket is the CRI socket, or "" to find one under HostRoot.
	Socket, HostRoot string
	// Disabled leaves the runtime alone.
	Disabled bool
	// Late is called when records arrive after their pass has ended. If it is nil, each pass waits for its records.
	Late func()

	mu sync.Mutex
	// connection is used outside mu only by the goroutine that reads, while done is set.
	connection connection
	client     *client.Client
	version    cri.Version
	pods       map[string]*observation.Records
	updated    uidSet
	err        error
	// askedAt is when the last reading ended. It is zero before the first.
	askedAt time.Time

	// queued is what the next reading must do, if isQueued.
	queued   runtimeRequest
	isQueued bool
	// done is closed when the reading goroutine ends, and stop makes it end. Both are nil while there is none.
	done chan struct{}
	stop context.CancelFunc
	// isLate says that no pass waits for that goroutine.
	isLate bool
}

// runtimeRequest says what to read.
type runtimeRequest struct {
	// listAll lists every pod, to find those that have come or gone.
	listAll bool
	// changed has the pods whose records may have changed.
	changed uidSet
	// inspectAll says that any pod's may have.
	inspectAll bool
	isOurs     func(uid string) bool
	// pingAfter is how long the runtime may go unasked, if there is nothing to read.
	pingAfter time.Duration
}

// runtimeState is what a pass learns about the runtime as a whole.
type runtimeState struct {
	version cri.Version
	err     error
	// updated has the pods whose records are not those of the last pass.
	updated uidSet
	isIdle  bool
}

// Close ends any reading, and releases the connection.
func (r *Runtime) Close() {
	r.mu.Lock()
	done := r.done
	stop := r.stop
	r.isQueued = false
	r.mu.Unlock()
	if done != nil {
		stop()
		<-done
	}
	r.connection.close()
}

// Reapply has the runtime apply a container's recorded resources again.
func (r *Runtime) Reapply(ctx context.Context, containerID string) error {
	r.mu.Lock()
	connected := r.client
	r.mu.Unlock()
	if connected == nil {
		return errors.New("the runtime is not connected")
	}
	// The loop waits for a repair.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return connected.Reapply(ctx, containerID)
}

// pod returns the records of one pod, or nil.
func (r *Runtime) pod(uid string) *observation.Records {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pods[uid]
}

func (r *Runtime) allPods() map[string]*observation.Records {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.pods)
}

// read starts a reading, and waits for it as long as a pass can.
func (r *Runtime) read(ctx context.Context, request runtimeRequest) runtimeState {
	if r.Disabled {
		return runtimeState{err: errors.New("it is turned off by --no-cri")}
	}
	if done := r.enqueue(ctx, request); done != nil {
		var impatient <-chan time.Time
		if r.Late != nil {
			impatient = time.After(patience)
		}
		select {
		case <-done:
		case <-impatient:
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	state := runtimeState{version: r.version, err: r.err, updated: r.updated, isIdle: r.done == nil}
	if r.askedAt.IsZero() {
		state.err = ErrRuntimePending
	}
	r.updated = uidSet{}
	r.isLate = !state.isIdle
	return state
}

// enqueue returns what to wait for. It returns nil if there is nothing to read, or if an earlier reading is still running.
func (r *Runtime) enqueue(ctx context.Context, request runtimeRequest) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pods == nil {
		r.pods = map[string]*observation.Records{}
		r.updated = uidSet{}
		r.queued.changed = uidSet{}
	}
	for uid := range request.changed {
		r.queued.changed[uid] = true
		if pod := r.pods[uid]; pod != nil {
			stale := *pod
			stale.IsStale = true
			r.set(uid, &stale)
		}
	}
	r.queued.listAll = r.queued.listAll || request.listAll
	r.queued.isOurs = request.isOurs

	hasWork := r.queued.listAll || len(r.queued.changed) > 0
	if r.done != nil {
		r.isQueued = hasWork
		return nil
	}
	sinceAsked := time.Since(r.askedAt)
	isBackingOff := r.err != nil && r.Late != nil && sinceAsked < retryAfter
	if isBackingOff || (!hasWork && sinceAsked < request.pingAfter) {
		return nil
	}
	r.isQueued = true
	r.isLate = false
	r.done = make(chan struct{})
	ctx, r.stop = context.WithCancel(ctx)
	go r.work(ctx)
	return r.done
}

func (r *Runtime) set(uid string, pod *observation.Records) {
	r.updated[uid] = true
	r.pods[uid] = pod
	if pod == nil {
		delete(r.pods, uid)
	}
}

// work reads until nothing is queued, or a reading fails.
func (r *Runtime) work(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.isQueued {
		request := r.queued
		r.queued = runtimeRequest{changed: uidSet{}, isOurs: request.isOurs}
		r.isQueued = false

		known := maps.Clone(r.pods)
		r.mu.Unlock()
		pods, err := r.connection.read(ctx, r.Socket, r.HostRoot, request, known)
		r.mu.Lock()

		errorChanged := r.askedAt.IsZero() || (err == nil) != (r.err == nil)
		r.store(pods, err)
		if pods == nil {
			// A runtime that has restarted may have other records. One that is only slow has the same, and has no use for more calls.
			r.queued.inspectAll = request.inspectAll || !errors.Is(err, context.DeadlineExceeded)
		}
		if r.isLate && (errorChanged || len(r.updated) > 0) {
			r.Late()
		}
	}
	r.stop()
	done := r.done
	r.done = nil
	close(done)
}

// store takes the result of a reading. After a failure the old records stay, so that no finding changes its reason.
func (r *Runtime) store(pods map[string]*observation.Records, err error) {
	for uid, pod := range pods {
		if pod != nil && r.queued.changed[uid] {
			pod.IsStale = true
		}
		if !isSameReading(r.pods[uid], pod) {
			r.set(uid, pod)
		}
	}
	r.client = r.connection.client
	r.version = r.connection.version
	r.askedAt = time.Now()
	r.err = explainRuntime(err, r.Socket)
	if err != nil {
		r.queued.listAll = true
		r.isQueued = false
	}
}

// isSameReading reports whether a pod was only listed again, as happens to all when several have changed.
// A pod that was asked about is never the same, as it has been marked stale.
func isSameReading(before, now *observation.Records) bool {
	if before == nil || now == nil {
		return before == now
	}
	return before.IsStale == now.IsStale && before.ReadAt.Equal(now.ReadAt) && slices.Equal(before.Sandboxes, now.Sandboxes) && reflect.DeepEqual(before.Containers, now.Containers)
}

// reject gives up a runtime that is not the node's, so that the next reading looks for one again. Nothing may be reading.
func (r *Runtime) reject(why error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := fmt.Errorf("%s: %w", r.client.Socket(), why)
	r.connection.close()
	r.queued.inspectAll = true
	r.store(nil, err)
	return r.err
}

// explainRuntime adds to a failure what to do about it.
func explainRuntime(err error, socket string) error {
	switch {
	case err == nil:
		return nil
	case isReader(socket) && errors.Is(err, observation.ErrForeignRuntime):
		return fmt.Errorf("%w: set the chart's cri.socket to the socket that kubelet uses", err)
	case isReader(socket):
		return fmt.Errorf("%w: check that the runtime is up, and the container cri-reader in the agent's pod", err)
	case errors.Is(err, cri.ErrNoSocket), errors.Is(err, fs.ErrNotExist), errors.Is(err, cri.ErrNotCRI), errors.Is(err, observation.ErrForeignRuntime):
		return fmt.Errorf("%w: give the socket that kubelet uses as --cri-socket, and in a pod mount its directory", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %s", err, observation.PermissionAdvice)
	default:
		return fmt.Errorf("%w: check that the runtime is up", err)
	}
}
