package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// mayBeMeant reports whether another agent can have made a finding on purpose. A bug of kubelet's is meant by nobody.
func mayBeMeant(finding *report.Finding) bool {
	switch Cause(finding.Cause) {
	case changedFromOutside, changedAtEveryStart, containerLimitLowered, podLimitLowered:
		return true
	case Undetermined:
		return finding.IsWrongValue() || finding.Reason == actuals.OutsidePodCgroup || finding.Reason == actuals.Leaked
	default:
		return false
	}
}

// offerKnownWriter gives the findings about one pod, or about the node, one entry for knownWriters that covers them all.
func offerKnownWriter(findings []*report.Finding) {
	var fields []string
	var meant []*report.Finding
	for _, finding := range findings {
		field := cmp.Or(finding.Field, report.CgroupPlace)
		// No entry covers a stray cgroup together with the node's values.
		isStray := finding.UID == "" && field == report.CgroupPlace
		if finding.IsAlarm() && mayBeMeant(finding) && !isStray {
			fields = append(fields, string(field))
			meant = append(meant, finding)
		}
	}
	slices.Sort(fields)
	for _, finding := range meant {
		scope := "node: true"
		if finding.UID != "" {
			scope = fmt.Sprintf("namespaces: [%q]", finding.Namespace)
		}
		finding.KnownWriterEntry = fmt.Sprintf("{name: AGENT, fields: [%s], %s}", strings.Join(slices.Compact(slices.Clone(fields)), ", "), scope)
	}
}
