package cadvisor

import (
	"fmt"
	"math"
	"path"
	"strconv"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
)

// This file undoes getSpecInternal in https://github.com/google/cadvisor/blob/v0.52.1/container/common/helpers.go.

// tree returns the cgroups that the metrics were made from, as far as they show.
func (m metrics) tree(isOurs func(podUID string) bool) (*cgroup.Tree, error) {
	// Only under cgroup v1 does the root have a CPU period and these shares.
	const sharesOfV1Root = 1024
	if root := m["/"]; root != nil && root[cpuPeriod].value > 0 && root[cpuShares].value == sharesOfV1Root {
		return nil, &Failure{Reason: CgroupV1, Err: hierarchy.ErrV1}
	}
	files, err := m.files()
	if err != nil {
		return nil, err
	}
	tree, err := hierarchy.OpenFS(files).Read(isOurs)
	if err != nil || !m[tree.Node[0].Path].exists() {
		return nil, failure(LacksSeries, "kubelet serves no limits for the pods' cgroups, as with the feature gate PodAndContainerStatsFromCRI")
	}
	for _, pod := range tree.Pods {
		// A count of no processes may be from before the first one started, unless there is no container to start it in.
		if pod.Occupancy == cgroup.OccupancyUnknown && len(pod.Containers) == 0 {
			pod.Occupancy = cgroup.Empty
		}
		m.measure(pod)
	}
	return tree, nil
}

// exists is false for a cgroup that has gone, of which cAdvisor may still serve the last usage.
func (s *samples) exists() bool {
	return s != nil && (s[cpuPeriod].isServed || s[memoryLimit].isServed)
}

// files turns the series back into the kernel's files, so that they are read just as a node's are.
func (m metrics) files() (*hierarchy.Copy, error) {
	files := &hierarchy.Copy{}
	for id, served := range m {
		if !served.exists() {
			continue
		}
		dir := files.Dir(id)
		if limit := served[memoryLimit]; limit.isServed {
			dir.Set("memory.max", orMax(limit.value))
		}
		// Without the cpu controller, cAdvisor gives zeros.
		if period := served[cpuPeriod].value; period > 0 && served[cpuShares].isServed {
			weight, isWeight := weightOf(served[cpuShares].value)
			if !isWeight {
				return nil, failure(BadReply, "kubelet gives %v CPU shares for a cgroup, and no cpu.weight reads as that", served[cpuShares].value)
			}
			dir.Set("cpu.weight", fmt.Sprint(weight))
			dir.Set("cpu.max", orMax(served[cpuQuota].value)+" "+orMax(period))
		}
		for above := id; served[processes].value > 0 && above != "/"; above = path.Dir(above) {
			files.Dir(above).Set("cgroup.events", "populated 1")
		}
	}
	return files, nil
}

func orMax(limit float64) string {
	if limit == 0 {
		return "max"
	}
	return strconv.FormatFloat(limit, 'f', -1, 64)
}

// weightOf undoes cAdvisor's linear rule, which it applies whatever rule the runtime had. Each weight has shares of its own.
func weightOf(shares float64) (weight cgroup.Weight, isWeight bool) {
	const leastShares, shareSteps, weightSteps = 2, 262142, 9999
	if shares == 0 {
		// That is an idle cgroup on an older kernel.
		return 0, true
	}
	steps := math.Ceil((shares - leastShares) * weightSteps / shareSteps)
	return cgroup.Weight(1 + steps), steps >= 0 && steps <= weightSteps && leastShares+math.Floor(steps*shareSteps/weightSteps) == shares
}

// measure gives a pod the usage of its cgroup and of its containers', where cAdvisor has sampled those.
func (m metrics) measure(pod *cgroup.PodGroups) {
	pod.Usage = map[string]cgroup.Usage{}
	measure := func(group string, leaf *cgroup.Group) {
		served := m[group]
		if served == nil || !served[memoryUsage].isServed {
			return
		}
		usage := served.usage()
		if leaf != nil && m[leaf.Path] != nil {
			usage.CPU = usage.CPU.WithLeaf(int64(m[leaf.Path][throttledPeriods].value))
		}
		pod.Usage[group] = usage
	}
	measure(pod.Path, nil)
	for _, container := range pod.Containers {
		measure(container.Path, container.Leaf)
	}
}

func (s *samples) usage() cgroup.Usage {
	microseconds := func(of series) cgroup.Microseconds {
		return cgroup.Microseconds(math.Round(min(s[of].value, 1<<40) * 1e6))
	}
	// tmpfs is on neither list of file pages.
	fileCache := cgroup.Bytes(min(s[activeFile].value+s[inactiveFile].value, s[memoryUsage].value))
	usage := cgroup.Usage{
		Memory: cgroup.Bytes(s[memoryUsage].value), FileCache: fileCache, SharedMemory: max(cgroup.Bytes(s[memoryCache].value)-fileCache, 0),
		Periods: int64(s[periods].value), ThrottledPeriods: int64(s[throttledPeriods].value),
	}
	usage.CPU = cgroup.CPUReading{
		At: time.UnixMilli(s[memoryUsage].unixMilli), Used: microseconds(cpuUsed), Periods: usage.Periods, ThrottledPeriods: usage.ThrottledPeriods,
	}
	// Before Linux 5.13 cAdvisor gives 0 here. From then on, a cgroup that has ever run has waited for a moment.
	if s[cpuStalled].value > 0 {
		usage.CPU.Waiting = cgroup.Number(microseconds(cpuStalled))
	}
	return usage
}

// servedAt returns the node's own time of the request, or zero.
func (m metrics) servedAt() (latest time.Time) {
	for _, served := range m {
		if at := time.UnixMilli(served[lastSeen].unixMilli); served[lastSeen].isServed && at.After(latest) {
			latest = at
		}
	}
	return latest
}

// pageSize returns the largest page that every limit and usage is a whole number of. No API has it.
func (m metrics) pageSize() actuals.Bytes {
	const smallest, largest = 4 << 10, 64 << 10
	bits := int64(largest)
	for id, served := range m {
		// The root's figures are not from its own files.
		if id != "/" {
			bits |= int64(served[memoryLimit].value) | int64(served[memoryUsage].value)
		}
	}
	return actuals.Bytes(max(bits&-bits, smallest))
}
