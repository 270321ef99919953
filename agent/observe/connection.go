package observe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/cri"
)

const (
	// callTimeout allows for a runtime that is busy. One that is stalled on an update blocks reads for good.
	callTimeout = 5 * time.Second
	// inspectTimeout bounds the inspections of one reading, however many containers stall.
	inspectTimeout = 15 * time.Second
	// parallelCalls lets a reading go on past a stalled container without crowding out kubelet.
	parallelCalls = 4
	// maxRecordAge is how long a record that changes with no trace in the API or the kernel can go unseen.
	maxRecordAge = 10 * time.Minute
	// maxPodLists is the most pods that are listed one by one. For more, one list of all is cheaper.
	maxPodLists = 3
)

// connection makes the calls to the runtime. It asks about a container only if that is new or may have changed.
type connection struct {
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
	// readAt is zero if the container has to be inspected. It then has what was last known of it.
	readAt time.Time
}

// close releases the connection. A later reading makes a new one, as a restarted runtime may be on another socket.
func (c *connection) close() {
	if c.client != nil {
		_ = c.client.Close()
	}
	c.client = nil
}

// fail closes the connection after a failure. A runtime that has restarted may have other records, so all expire.
// One that is only slow has the same, and has no use for more calls.
func (c *connection) fail(err error) {
	c.close()
	if errors.Is(err, context.DeadlineExceeded) {
		return
	}
	for uid := range c.pods {
		c.expire(uid)
	}
}

// expire has a pod's containers inspected again. The record of one that has exited cannot change.
func (c *connection) expire(uid string) {
	if pod := c.pods[uid]; pod != nil {
		for i := range pod.containers {
			if pod.containers[i].container.State != cri.Exited {
				pod.containers[i].readAt = time.Time{}
			}
		}
	}
}

// read returns the pods that it has listed, with nil for one that has gone. It can return both those and an error, if
// only some containers could not be read.
func (c *connection) read(ctx context.Context, socket, hostRoot string, request runtimeRequest) (map[string]*observation.Records, error) {
	for uid := range request.changed {
		c.expire(uid)
	}
	listAll := request.listAll || len(request.changed) > maxPodLists || c.client == nil
	err := c.connect(ctx, socket, hostRoot, request.isOurs)
	var listed map[string]*podRecords
	if err == nil {
		listed, err = c.list(ctx, listAll, request.changed)
	}
	if err != nil {
		c.fail(err)
		return nil, err
	}
	err = c.inspect(ctx, listed)

	covered := maps.Keys(request.changed)
	if listAll {
		covered = maps.Keys(c.pods)
	}
	pods := map[string]*observation.Records{}
	for uid := range covered {
		pods[uid] = nil
		delete(c.pods, uid)
	}
	for uid, records := range listed {
		pods[uid] = records.asRuntimePod()
		c.pods[uid] = records
	}
	return pods, err
}

func (p *podRecords) asRuntimePod() *observation.Records {
	// The runtime lists in any order. A fixed one lets two readings be compared.
	slices.SortFunc(p.sandboxes, func(a, b cri.Sandbox) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(p.containers, func(a, b record) int {
		return cmp.Or(cmp.Compare(a.container.Name, b.container.Name), cmp.Compare(a.container.ID, b.container.ID))
	})
	pod := &observation.Records{Sandboxes: p.sandboxes, ReadAt: time.Now()}
	for _, known := range p.containers {
		pod.Containers = append(pod.Containers, known.container)
		if known.readAt.IsZero() {
			pod.IsStale = true
		}
		if known.container.State != cri.Exited && known.readAt.Before(pod.ReadAt) {
			pod.ReadAt = known.readAt
		}
	}
	return pod
}

func (c *connection) connect(ctx context.Context, socket, hostRoot string, isOurs func(string) bool) (err error) {
	if c.client != nil {
		return nil
	}
	if c.pods == nil {
		c.pods = map[string]*podRecords{}
	}
	if socket == "" {
		c.client, err = cri.Find(ctx, hostRoot, callTimeout, isOurs)
	} else {
		c.client, err = cri.Dial(ctx, socket, callTimeout)
	}
	if err != nil {
		return err
	}
	c.version, err = c.client.Version(ctx)
	return err
}

// list returns what the runtime lists for all pods, or for some. With none to list, it only checks that the runtime answers.
func (c *connection) list(ctx context.Context, all bool, some uidSet) (map[string]*podRecords, error) {
	listed := map[string]*podRecords{}
	if all {
		return listed, c.listPod(ctx, "", listed)
	}
	if len(some) == 0 {
		_, err := c.client.Version(ctx)
		return listed, err
	}
	for uid := range some {
		if err := c.listPod(ctx, uid, listed); err != nil {
			return nil, err
		}
	}
	return listed, nil
}

// listPod adds what the runtime lists for one pod, or with "" for all.
func (c *connection) listPod(ctx context.Context, podUID string, into map[string]*podRecords) error {
	sandboxes, err := c.client.Sandboxes(ctx, podUID)
	if err != nil {
		return err
	}
	containers, err := c.client.Containers(ctx, podUID)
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
		pod.containers = append(pod.containers, c.lastRecord(container))
	}
	return err
}

// lastRecord returns what is known of a listed container.
func (c *connection) lastRecord(listed cri.Container) record {
	if pod := c.pods[listed.Pod.UID]; pod != nil {
		for _, known := range pod.containers {
			if known.container.ID != listed.ID {
				continue
			}
			isTooOld := listed.State != cri.Exited && time.Since(known.readAt) > maxRecordAge
			if known.container.State != listed.State || isTooOld {
				known.container.State = listed.State
				known.readAt = time.Time{}
			}
			return known
		}
	}
	return record{container: listed}
}

// inspect completes the listed containers, drops those that have gone, and returns the first failure.
func (c *connection) inspect(ctx context.Context, listed map[string]*podRecords) error {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for _, pod := range listed {
		for i := range pod.containers {
			slot := &pod.containers[i]
			if !slot.readAt.IsZero() {
				continue
			}
			calls.Go(func() error {
				container, err := c.client.Inspect(ctx, slot.container.ID)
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
