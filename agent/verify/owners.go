package verify

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// Whatever has processes in a pod's cgroup takes from the pod's limits. So each child is a run or the sandbox, or it
// gets a finding. A runtime can lose track of a run that lives on: https://github.com/containerd/containerd/issues/13784

var runtimeID = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (p *Check) checkOwners() {
	if p.isEnding() {
		return
	}
	var unowned []*cgroup.Container
	for _, id := range slices.Sorted(maps.Keys(p.cgroup.Containers)) {
		child := p.cgroup.Containers[id]
		isPresentRun := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.cgroup == child })
		if child.Occupancy != cgroup.Populated || isPresentRun {
			continue
		}
		name, hasEnded := p.endedRun(id)
		switch {
		case hasEnded:
			p.raiseLeaked(child, name, EndedRun, InFlux)
		case p.isListed(id) || p.isSandboxed():
			// It is the sandbox, a run that status has yet to show, or a part of a sandboxing runtime.
		case !runtimeID.MatchString(id):
			// A nested kubelet makes its own tree here.
			p.addUnowned(child)
		case p.hasFoundSandbox():
			p.raiseLeaked(child, "", UnknownRun, SlowRuntime)
		default:
			unowned = append(unowned, child)
		}
	}
	// One of them may be the sandbox, and nothing says which.
	if len(unowned) > 1 {
		for _, child := range unowned {
			p.addUnowned(child)
		}
	}
}

// endedRun returns the container of a run that status or the runtime has as ended, or that a later run has replaced.
func (p *Check) endedRun(id string) (container string, hasEnded bool) {
	for _, c := range p.containers {
		for _, exit := range []*corev1.ContainerStateTerminated{c.Status.State.Terminated, c.Status.LastTerminationState.Terminated} {
			if exit != nil && strings.HasSuffix(exit.ContainerID, "://"+id) {
				return c.Name, true
			}
		}
	}
	for _, run := range p.layers.Containers() {
		if run.ID == id {
			hasSuccessor := slices.ContainsFunc(p.containers, func(c *containerCheck) bool { return c.Name == run.Name && c.cgroup != nil })
			return run.Name, run.State == cri.Exited || hasSuccessor
		}
	}
	return "", false
}

func (p *Check) hasFoundSandbox() bool {
	sandbox, isListed := p.layers.Sandbox()
	return isListed && p.cgroup.Containers[sandbox.ID] != nil
}

func (p *Check) isListed(id string) bool {
	records := p.layers.Runtime
	if records == nil {
		return false
	}
	isSandbox := slices.ContainsFunc(records.Sandboxes, func(sandbox cri.Sandbox) bool { return sandbox.ID == id && sandbox.Ready })
	return isSandbox || slices.ContainsFunc(records.Containers, func(run cri.Container) bool { return run.ID == id })
}

func (p *Check) raiseLeaked(child *cgroup.Container, container string, detail Detail, settling Settling) {
	finding := candidate(actuals.Leaked, actuals.Warning, detail)
	finding.Container = container
	finding.Cgroup = child.Path
	finding.Settling = settling
	finding.RestsOnRecord = detail == UnknownRun
	p.raise(finding)
}

func (p *Check) addUnowned(child *cgroup.Container) {
	finding := unverifiable("", OwnerUnknown)
	finding.Cgroup = child.Path
	p.add(finding)
}

// checkStrays is for the cgroups among the pods', which take from what the scheduler hands out.
func (n *nodeCheck) checkStrays() {
	for _, stray := range n.reading.Cgroups.Strays {
		finding := candidate(actuals.Leaked, actuals.Warning, Stray)
		finding.Cgroup = stray.Path
		finding.Settling = InFlux
		n.raise(finding)
	}
}
