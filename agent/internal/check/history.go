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
	// requests is by container ID.
	requests map[string]verify.PastRequests
	ages     ages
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

// remember follows a pass that saw the pods. Only one that had them all can tell which have gone.
func (h *history) remember(result *report.Report, all bool) {
	h.ages.end(all)
	before := h.requests
	if all || h.requests == nil {
		h.requests = make(map[string]verify.PastRequests, len(before))
	}
	for i := range result.Pods {
		for j := range result.Pods[i].Containers {
			container := &result.Pods[i].Containers[j]
			if request := container.Allocated.Requests.CPU; !request.IsAbsent() && container.ID != "" {
				h.requests[container.ID] = verify.PastRequests{Last: request, Before: before[container.ID].Previous(request)}
			}
		}
	}
}
