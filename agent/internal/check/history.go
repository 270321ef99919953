package check

import (
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/verify"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

// history is what only earlier passes can tell about a node. It forgets what is no longer there.
type history struct {
	unlisted map[string]verify.Sighting
	// current and previous have allocated CPU requests, by container ID.
	current, previous map[string]actuals.Millicores
}

// sightings returns when each cgroup with no Pod was first seen so, and its usage then.
func (h *history) sightings(observation *verify.Observation, cgroups *cgroup.Hierarchy) map[string]verify.Sighting {
	sightings := map[string]verify.Sighting{}
	for _, uid := range observation.Unlisted() {
		sighting, seen := h.unlisted[uid]
		if !seen {
			usage, _ := cgroups.Usage(observation.Cgroups.Pods[uid].Path)
			sighting.Memory = actuals.Bytes(usage.Memory)
			// What was so before the first pass has been so for nobody knows how long.
			if h.unlisted != nil {
				sighting.Since = observation.At
			}
		}
		sightings[uid] = sighting
	}
	h.unlisted = sightings
	return sightings
}

func (h *history) previousRequests() map[string]actuals.Millicores { return h.previous }

func (h *history) noteRequests(result *report.Report) {
	current, previous := make(map[string]actuals.Millicores, len(h.current)), map[string]actuals.Millicores{}
	for i := range result.Pods {
		for j := range result.Pods[i].Containers {
			container := &result.Pods[i].Containers[j]
			request, ok := container.Allocated.Requests.CPU.Get()
			if !ok || container.ID == "" {
				continue
			}
			current[container.ID] = request
			if last, seen := h.current[container.ID]; seen && last != request {
				previous[container.ID] = last
			} else if before, resized := h.previous[container.ID]; resized {
				previous[container.ID] = before
			}
		}
	}
	h.current, h.previous = current, previous
}
