package render

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/diagnose"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

// Explain writes one pod layer by layer, and then why. own is the node's report filtered to that pod.
func (p *Page) Explain(node, own *report.Report) {
	pod := &own.Pods[0]
	title := subject(report.Finding{Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID})
	p.paragraph("", cell{fmt.Sprintf("%s: %s on %s", own.State, title, own.Node), cmp.Or(stateStyle(own.State), bold)})
	p.line()
	marked := p.grid("Pod", "", podLayers(pod), own.Findings)
	for i := range pod.Containers {
		container := &pod.Containers[i]
		marked = p.grid(containerTitle(container), container.Name, container.Layers, own.Findings) || marked
	}
	if marked {
		p.line(cell{text: "[ ] marks the first layer that disagrees."})
	}
	p.line()
	p.section("Findings", findingLines(pod, own.Findings))
	p.section("Arithmetic", arithmeticLines(own.Findings))
	p.section("Cgroups", cgroupLines(pod))
	p.section("Harm", harmLines(pod))
	for _, diagnosis := range diagnose.Pod(node, pod, own.Findings) {
		p.section("Cause", []string{diagnosis.Cause})
		p.section("Next", []string{diagnosis.Next})
	}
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
	if container.Checked && len(container.Unverified) > 0 {
		notes = append(notes, "no cgroup file holds its memory request")
	}
	if len(notes) == 0 {
		return "Container " + container.Name
	}
	return fmt.Sprintf("Container %s (%s)", container.Name, strings.Join(notes, ", "))
}

func findingLines(pod *report.Pod, findings []report.Finding) []string {
	var lines []string
	for _, finding := range findings {
		if finding.Reason != actuals.Rounded {
			about := strings.TrimSpace(string(finding.Reason) + " " + finding.Container)
			lines = append(lines, fmt.Sprintf("%s %s: %s", finding.Severity, about, message(finding)))
		}
	}
	switch {
	case len(lines) > 0:
		return lines
	case slices.ContainsFunc(pod.Containers, func(c report.Container) bool { return c.Checked }):
		return []string{"none: the kernel enforces what was allocated"}
	default:
		return []string{"none, but no container is running to be checked"}
	}
}

func arithmeticLines(findings []report.Finding) []string {
	var lines []string
	for _, finding := range findings {
		steps := finding.Arithmetic
		if finding.Reason == actuals.Rounded {
			steps = finding.Message
		}
		if steps != "" {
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
	} {
		if file.value != "" && file.value != file.unset {
			shown = append(shown, file.name+" "+file.value)
		}
	}
	return strings.Join(shown, ", ")
}

func harmLines(pod *report.Pod) []string {
	lines := harm("pod", pod.Cgroup, pod.Actual)
	for i := range pod.Containers {
		container := &pod.Containers[i]
		lines = append(lines, harm(container.Name, container.Cgroup, container.Actual)...)
	}
	return lines
}

func harm(name string, group *report.Cgroup, effective actuals.Resources) []string {
	if group == nil || group.Evidence == nil {
		return nil
	}
	evidence := group.Evidence
	text := fmt.Sprintf("%s: %s; uses %s", name, units.Count(evidence.OOMKills, "OOM kill"), units.Usage(evidence.MemoryUsage))
	if limit, ok := effective.Limits.Memory.Get(); ok {
		text += " of " + units.Usage(limit)
	}
	if evidence.Periods > 0 {
		text += fmt.Sprintf("; throttled in %d of %s", evidence.ThrottledPeriods, units.Count(evidence.Periods, "CPU period"))
	}
	return []string{text}
}
