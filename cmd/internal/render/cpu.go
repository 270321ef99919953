package render

import (
	"fmt"
	"strings"

	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

var cpuAdvice = map[cpu.Step]string{
	cpu.RaiseLimit:    "Raise its CPU limit. A higher request would not end the throttling.",
	cpu.RaisePodLimit: "Raise the CPU limit of the pod, which its containers share.",
	cpu.RaiseRequest:  "Raise its CPU request. A higher limit would not end the waiting.",
	cpu.MendValue:     "Mend the finding above first: the kernel gives it less CPU than its spec has.",
}

// cpu writes how each container fares for CPU, and its share of the node.
func (p *Page) cpu(containers []cpu.Container) {
	var uses, shares []string
	for _, container := range containers {
		if container.Use != nil {
			uses = append(uses, cpuLine(container))
		}
		if share := container.Share; share != nil {
			shares = append(shares, fmt.Sprintf("%s: if all containers on the node are busy, its weights give it %s of the pods' CPU time. Its request is %s of theirs.",
				container.Name, units.Share(share.ByWeight), units.Share(share.ByRequest)))
		}
	}
	p.section("CPU", uses)
	p.section("Share", shares)
}

func cpuLine(container cpu.Container) string {
	use := container.Use
	words := map[cpu.Verdict]string{
		cpu.Throttled: "is throttled", cpu.Starved: "is starved", cpu.ThrottledAndStarved: "is both throttled and starved",
		cpu.Unhindered: "is neither throttled nor starved", cpu.NotThrottled: "is not throttled",
	}
	quota := "quota"
	if use.ByPod {
		quota = "its pod's quota"
	}
	text := fmt.Sprintf("%s %s. Over %.0f s it used %s, and ran out of %s in %s of the periods.",
		container.Name, words[use.Verdict], use.Seconds, units.CPU(use.Used), quota, units.Percent(use.Throttled))
	sentences := []string{text, "Whether it is starved cannot be told, as the node gives no CPU pressure."}
	if use.Waiting != nil {
		sentences[1] = fmt.Sprintf("It waited for %s of the time.", units.Percent(*use.Waiting))
	}
	if rival := container.LosesTo; rival != nil {
		sentences = append(sentences, rivalText(*rival))
	}
	for _, step := range container.Next {
		sentences = append(sentences, cpuAdvice[step])
	}
	return strings.Join(sentences, " ")
}

func rivalText(rival cpu.Rival) string {
	switch {
	case rival.Cgroup == "":
		return "The other containers used too little to explain that, so it loses to processes outside kubepods, or shares its CPU set with busy ones."
	case rival.Container != "":
		return fmt.Sprintf("Within kubepods it loses most to container %s of the same pod, which used %s.", rival.Container, units.CPU(rival.Used))
	case rival.Pod != "":
		return fmt.Sprintf("Within kubepods it loses most to pod %s/%s, which used %s.", rival.Namespace, rival.Pod, units.CPU(rival.Used))
	default:
		return fmt.Sprintf("Within kubepods it loses most to cgroup %s, which used %s.", rival.Cgroup, units.CPU(rival.Used))
	}
}

// shareChanges returns a line for each container whose share of its node a resize changes.
func shareChanges(changes []cpu.ShareChange) []string {
	var lines []string
	for _, change := range changes {
		lines = append(lines, fmt.Sprintf("container %s: its share of the pods' CPU time on a busy node goes from %s to %s",
			change.Container, units.Share(change.Before), units.Share(change.After)))
	}
	return lines
}
