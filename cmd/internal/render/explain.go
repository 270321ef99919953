package render

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cpu"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Explain writes what is wrong with one pod and why, and then the evidence. own is the node's report filtered to that pod.
func (p *Page) Explain(node, own *report.Report) {
	pod := &own.Pods[0]
	findings := verdict.KillingFirst(own.Findings)
	title := subject(pod.Namespace, pod.Name, pod.UID)
	p.paragraph("", cell{fmt.Sprintf("%s: %s on %s%s", own.State, title, own.Node, sourceOf(own)), cmp.Or(stateStyle(own.State), bold)})
	p.line()
	p.section("Findings", findingLines(pod, findings))
	p.causes(findings)
	p.line()
	p.grid(pod, findings)
	p.line()
	p.section("Arithmetic", p.arithmeticLines(findings))
	if p.Wide {
		p.section("Cgroups", cgroupLines(pod))
		p.section("Weights", weightLines(node, pod))
	}
	p.section("Usage", p.usageLines(pod, own.Findings))
	p.cpu(cpu.Explain(node, pod))
	p.section("Notes", pod.Notes)
	p.history(node, pod)
}

// causes writes each different cause once, with its next step.
func (p *Page) causes(findings []report.Finding) {
	var written []string
	for _, finding := range findings {
		isAboutThePod := finding.UID != "" || finding.Severity.Exceeds(actuals.Info)
		if isAboutThePod && finding.Explanation != "" && !slices.Contains(written, finding.Explanation) {
			written = append(written, finding.Explanation)
			p.section("Cause", []string{finding.Explanation})
			p.section("Next", []string{finding.Advice})
		}
	}
	p.section("Meant?", knownWriterLines(findings))
}

func (p *Page) section(label string, paragraphs []string) {
	for _, text := range paragraphs {
		p.paragraph(fmt.Sprintf("%-12s", label), cell{text: text})
		label = ""
	}
}

func containerTitle(container *report.Container) string {
	var notes []string
	if container.Kind != report.App {
		notes = append(notes, string(container.Kind))
	}
	if !container.Running {
		notes = append(notes, "not running")
	}
	if container.Restarts > 0 {
		notes = append(notes, units.Count(container.Restarts, "restart"))
	}
	if container.OOMKilled {
		notes = append(notes, "last OOM-killed")
	}
	if len(notes) == 0 {
		return "Container " + container.Name
	}
	return fmt.Sprintf("Container %s (%s)", container.Name, strings.Join(notes, ", "))
}

func findingLines(pod *report.Pod, findings []report.Finding) []string {
	var lines []string
	for _, finding := range findings {
		if finding.Reason != actuals.Rounded && !isLaggingWeight(finding) {
			about := strings.TrimSpace(string(finding.Reason) + " " + finding.Container)
			lines = append(lines, fmt.Sprintf("%s %s: %s", finding.Severity, about, message(finding)))
		}
	}
	if len(lines) > 0 {
		return lines
	}
	return []string{allClear(pod)}
}

// allClear says what was found to be right, and claims no more than was checked.
func allClear(pod *report.Pod) string {
	var checked, notRunning int
	for i := range pod.Containers {
		container := &pod.Containers[i]
		switch {
		case container.Checked:
			checked++
		case container.Kind == report.App || container.Kind == report.Sidecar:
			notRunning++
		}
	}
	if checked == 0 {
		return "none, but no container is running to be checked"
	}
	text := "none: the kernel has the allocated value of each setting under KERNEL."
	if notRunning > 0 {
		text += " A container that is not running has no cgroup to check."
	}
	return text
}

// weightLines shows the cgroups above a pod in which its CPU request competes, from the root down.
func weightLines(node *report.Report, pod *report.Pod) []string {
	var weights []string
	for _, group := range node.NodeCgroups {
		if pod.Cgroup == nil || !strings.HasPrefix(pod.Cgroup.Path, group.Path+"/") {
			continue
		}
		text := fmt.Sprintf("%s has cpu.weight %d", path.Base(group.Path), group.Weight)
		if group.ExpectedWeight != 0 && group.ExpectedWeight != group.Weight {
			text += fmt.Sprintf(" in place of %d", group.ExpectedWeight)
		}
		weights = append(weights, text)
	}
	if len(weights) == 0 {
		return nil
	}
	return []string{strings.Join(weights, "; ")}
}

func (p *Page) arithmeticLines(findings []report.Finding) []string {
	var lines []string
	for _, finding := range findings {
		steps := finding.Arithmetic
		// The pod's rounding mostly repeats that of its containers.
		if finding.Reason == actuals.Rounded && (p.Wide || finding.Container != "") {
			steps = finding.Message
		}
		if steps != "" && finding.UID != "" {
			lines = append(lines, fmt.Sprintf("%s %s: %s", cmp.Or(finding.Container, "pod"), finding.Field, steps))
		}
	}
	return lines
}

func cgroupLines(pod *report.Pod) []string {
	if pod.Cgroup == nil {
		return nil
	}
	lines := []string{"pod: " + files(pod.Cgroup), pod.Cgroup.Path}
	for i := range pod.Containers {
		if group := pod.Containers[i].Cgroup; group != nil {
			lines = append(lines, pod.Containers[i].Name+": "+files(group), "./"+path.Base(group.Path))
		}
	}
	return lines
}

// files leaves out the optional files that are at their defaults.
func files(group *report.Cgroup) string {
	var shown []string
	for _, file := range []struct{ name, value, unset string }{
		{"cpu.weight", group.CPUWeight, ""},
		{"cpu.max", group.CPUMax, ""},
		{"cpu.max.burst", group.CPUBurst, "0"},
		{"cpuset.cpus", group.CPUs, ""},
		{"memory.max", group.MemoryMax, ""},
		{"memory.high", group.MemoryHigh, "max"},
		{"memory.low", group.MemoryLow, "0"},
		{"memory.min", group.MemoryMin, "0"},
		{"memory.swap.max", group.SwapMax, "max"},
	} {
		if file.value != "" && file.value != file.unset {
			shown = append(shown, file.name+" "+file.value)
		}
	}
	return strings.Join(shown, ", ")
}

// usageLines has the pod's own where no container has any.
func (p *Page) usageLines(pod *report.Pod, findings []report.Finding) []string {
	var lines []string
	for i := range pod.Containers {
		container := &pod.Containers[i]
		lines = append(lines, usage(container.Name, container.Cgroup, pod.Effective(container.Layers, findings), container.OOMKills)...)
	}
	if p.Wide || len(lines) == 0 {
		return append(usage("pod", pod.Cgroup, pod.Effective(pod.Layers, findings), 0), lines...)
	}
	return lines
}

func usage(name string, group *report.Cgroup, effective actuals.Resources, kills int64) []string {
	if group == nil || group.Evidence == nil {
		return nil
	}
	evidence := group.Evidence
	text := fmt.Sprintf("%s: uses %s", name, units.Usage(evidence.MemoryUsage))
	if limit, ok := effective.Limits.Memory.Get(); ok {
		text += " of " + units.Usage(limit)
	}
	if evidence.SharedMemory > 0 {
		text += fmt.Sprintf(", with %s in tmpfs or shared memory", units.Usage(evidence.SharedMemory))
	}
	if kills > 0 {
		text += "; " + units.Count(kills, "OOM kill")
	}
	if evidence.MemoryHighEvents > 0 {
		text += fmt.Sprintf("; throttled %s at memory.high", units.Count(evidence.MemoryHighEvents, "time"))
	}
	return []string{text}
}
