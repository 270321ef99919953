package observe

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cri"
	"github.com/kube-actuary/actuary/cri/client"
)

const (
	// callTimeout allows for a runtime that is busy. One that is stalled on an update blocks reads for good.
	callTimeout = 5 * time.Second
	// readerTimeout is for calls through cri-reader, which on a saturated node gets as little CPU as the agent. A reading that
	// is given up has to be made again whole, and takes CPU from the checks of the kernel, which never wait for it.
	readerTimeout = 30 * time.Second
	// inspectCalls bounds the inspections of one reading to the time of so many calls, however many containers stall.
	inspectCalls = 3
	// parallelCalls lets a reading go on past a stalled container without crowding out kubelet.
	parallelCalls = 4
	// maxRecordAge is how long a record that changes with no trace in the API or the kernel can go unseen.
	maxRecordAge = 10 * time.Minute
	// readerStartsWithin allows for kubelet, which starts cri-reader after the agent. Without it, each node would write that
	// it cannot read the runtime, and a moment later that it can.
	readerStartsWithin = 15 * time.Second
	// Up to maxPodLists pods are listed one by one, or on a larger node one in podsPerList. For more, one list of all is cheaper.
	maxPodLists = 3
	podsPerList = 30
)

// recordsByPod is keyed by the UID that kubelet knows.
type recordsByPod = map[string]*observation.Records

// connection makes the calls to the runtime. It keeps no records.
type connection struct {
	client *client.Client
	// version outlasts the client.
	version  cri.Version
	hasTried bool
}

// close releases the connection. A later reading makes a new one, as a restarted runtime may be on another socket.
func (c *connection) close() {
	if c.client != nil {
		_ = c.client.Close()
	}
	c.client = nil
}

// read returns the pods that it has listed, with nil for one that has gone. It asks about a container only if that is new
// or may have changed. It returns both pods and an error if only some containers could not be read.
func (c *connection) read(ctx context.Context, socket, hostRoot string, request runtimeRequest, known recordsByPod) (recordsByPod, error) {
	listAll := request.listAll || len(request.changed) > max(maxPodLists, len(known)/podsPerList) || c.client == nil
	err := c.connect(ctx, socket, hostRoot, request.isOurs)
	listed := recordsByPod{}
	if err == nil {
		err = c.list(ctx, listAll, request.changed, listed)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	var due []*inspection
	for uid, pod := range listed {
		due = append(due, reuse(pod, known[uid], request.inspectAll)...)
	}
	err = c.inspect(ctx, due, inspectCalls*timeoutOf(socket))
	for uid := range known {
		if listed[uid] == nil && (listAll || request.changed[uid]) {
			listed[uid] = nil
		}
	}
	return listed, err
}

func (c *connection) connect(ctx context.Context, socket, hostRoot string, isOurs func(string) bool) (err error) {
	if c.client != nil {
		return nil
	}
	switch {
	case socket == "":
		c.client, err = client.Find(ctx, hostRoot, callTimeout, isOurs)
	case isReader(socket) && !c.hasTried:
		c.client, err = client.Await(ctx, socket, readerTimeout, readerStartsWithin)
	default:
		c.client, err = client.Dial(ctx, socket, timeoutOf(socket))
	}
	c.hasTried = true
	if err != nil {
		return err
	}
	version, err := c.client.Version(ctx)
	c.version = cmp.Or(version, c.version)
	return err
}

func isReader(socket string) bool { return filepath.Base(socket) == cri.ReaderSocketName }

func timeoutOf(socket string) time.Duration {
	if isReader(socket) {
		return readerTimeout
	}
	return callTimeout
}

// list adds what the runtime lists for all pods, or for some. With none to list, it only checks that the runtime answers.
func (c *connection) list(ctx context.Context, all bool, some uidSet, into recordsByPod) error {
	if all {
		return c.listPod(ctx, "", into)
	}
	if len(some) == 0 {
		_, err := c.client.Version(ctx)
		return err
	}
	for uid := range some {
		if err := c.listPod(ctx, uid, into); err != nil {
			return err
		}
	}
	return nil
}

// listPod adds what the runtime lists for one pod, or with "" for all.
func (c *connection) listPod(ctx context.Context, podUID string, into recordsByPod) error {
	sandboxes, err := c.client.Sandboxes(ctx, podUID)
	if err != nil {
		return err
	}
	containers, err := c.client.Containers(ctx, podUID)
	// The runtime lists in any order. A fixed one lets two readings be compared.
	slices.SortFunc(sandboxes, func(a, b cri.Sandbox) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(containers, func(a, b cri.Container) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	of := func(pod cri.PodRef) *observation.Records {
		// A runtime that ignores the filter must not list a pod twice.
		if podUID != "" && pod.UID != podUID {
			return &observation.Records{}
		}
		if into[pod.UID] == nil {
			into[pod.UID] = &observation.Records{}
		}
		return into[pod.UID]
	}
	for _, sandbox := range sandboxes {
		pod := of(sandbox.Pod)
		pod.Sandboxes = append(pod.Sandboxes, sandbox)
	}
	for _, container := range containers {
		pod := of(container.Pod)
		pod.Containers = append(pod.Containers, container)
	}
	return err
}

// inspection is a listed container to ask about, and the answer.
type inspection struct {
	pod       *observation.Records
	container *cri.Container
	err       error
}

// reuse gives the containers of a listed pod what was known of them, and returns those for which that may be out of date.
func reuse(pod, known *observation.Records, mayHaveChanged bool) []*inspection {
	known = cmp.Or(known, &observation.Records{})
	isExpired := mayHaveChanged || known.IsStale || time.Since(known.ReadAt) > maxRecordAge
	var due []*inspection
	for i, listed := range pod.Containers {
		var last cri.Container
		if at := slices.IndexFunc(known.Containers, func(c cri.Container) bool { return c.ID == listed.ID }); at >= 0 {
			last = known.Containers[at]
			pod.Containers[i] = last
			pod.Containers[i].State = listed.State
		}
		// The record of a container that has exited cannot change.
		isFinal := last.State == cri.Exited && last.Record != nil
		if last.State != listed.State || (isExpired && !isFinal) {
			due = append(due, &inspection{pod: pod, container: &pod.Containers[i]})
		}
	}
	pod.ReadAt = known.ReadAt
	if isExpired && len(due) > 0 {
		pod.ReadAt = time.Now()
	}
	return due
}

// inspect completes the containers, drops those that have gone, and returns the first failure. A pod with one is stale.
func (c *connection) inspect(ctx context.Context, due []*inspection, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for _, one := range due {
		calls.Go(func() error {
			answer, err := c.client.Inspect(ctx, one.container.ID)
			if err == nil || errors.Is(err, cri.ErrNotFound) {
				*one.container = answer
				return nil
			}
			one.err = err
			return err
		})
	}
	failure := calls.Wait()
	for _, one := range due {
		one.pod.IsStale = one.pod.IsStale || one.err != nil
		one.pod.Containers = slices.DeleteFunc(one.pod.Containers, func(gone cri.Container) bool { return gone.ID == "" })
	}
	return failure
}
