package render

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/report"
)

// Changes returns a line for each value that changed at a layer, and for each finding that began or ended.
func Changes(before, after *report.Report) []string {
	var lines []string
	earlier := map[types.UID]*report.Pod{}
	for i := range before.Pods {
		earlier[before.Pods[i].UID] = &before.Pods[i]
	}
	for i := range after.Pods {
		if pod := &after.Pods[i]; earlier[pod.UID] != nil {
			lines = append(lines, podChanges(earlier[pod.UID], pod)...)
		}
	}
	for _, finding := range missingFrom(after, before) {
		lines = append(lines, fmt.Sprintf("%s %s: %s %s ended", subject(finding), holder(finding), finding.Reason, cmp.Or(string(finding.Field), "has")))
	}
	for _, finding := range missingFrom(before, after) {
		lines = append(lines, fmt.Sprintf("%s %s: %s %s: %s", subject(finding), holder(finding), finding.Severity, finding.Reason, finding.Message))
	}
	return lines
}

func podChanges(before, after *report.Pod) []string {
	name := after.Namespace + "/" + after.Name
	lines := layerChanges(name+" (pod)", podLayers(before), podLayers(after))
	for i := range after.Containers {
		for j := range before.Containers {
			if now, then := &after.Containers[i], &before.Containers[j]; now.Name == then.Name {
				lines = append(lines, layerChanges(name+" "+now.Name, then.Layers, now.Layers)...)
			}
		}
	}
	return lines
}

// layerChanges goes in the order in which a resize reaches the layers.
func layerChanges(name string, before, after report.Layers) []string {
	var lines []string
	then, now := gridOf(before), gridOf(after)
	for _, layer := range []column{specColumn, allocatedColumn, runtimeColumn, kernelColumn, statusColumn} {
		for i := range now {
			if was, is := then[i].values[layer], now[i].values[layer]; was != is {
				lines = append(lines, fmt.Sprintf("%s: %s %s %s -> %s", name, layer, now[i].field, was, is))
			}
		}
	}
	return lines
}

// missingFrom returns the findings of other that r does not have.
func missingFrom(r, other *report.Report) []report.Finding {
	key := func(f report.Finding) report.Finding {
		return report.Finding{Reason: f.Reason, UID: f.UID, Container: f.Container, Field: f.Field, Layer: f.Layer}
	}
	has := map[report.Finding]bool{}
	for _, finding := range r.Findings {
		has[key(finding)] = true
	}
	var missing []report.Finding
	for _, finding := range other.Findings {
		if !has[key(finding)] && !isExpected(finding) {
			missing = append(missing, finding)
		}
	}
	return missing
}

// Changes writes what changed between two reports, and the verdict if that changed too.
func (p *Page) Changes(before, after *report.Report) {
	for _, line := range Changes(before, after) {
		p.paragraph(after.ObservedAt.Format(time.TimeOnly)+"  ", cell{text: line})
	}
	if before.State != after.State {
		p.verdict(after)
	}
}
