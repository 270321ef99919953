package observation

import (
	"path"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// Unit is what a setting's values count.
type Unit int

// The units.
const (
	Millicores Unit = iota
	Bytes
	CPUList
)

// Setting is one thing that decides how much CPU or memory a pod gets.
type Setting struct {
	// Field names it in findings and in the known-writers file. A * stands for any text.
	Field report.Field
	// Files has the cgroup files that it is read from, which snapshots carry. A * stands for any text.
	Files []string
	Unit  Unit
	// InPod says that a Pod names the value. kubelet derives the others.
	InPod bool
	// WhenLower is the severity of a value that gives the workload less than it should get. Any other is a warning.
	WhenLower actuals.Severity
}

// Settings returns the one table of settings. docs/how-it-works.md has a row for each.
func Settings() []Setting {
	return []Setting{
		{Field: report.CPURequest, Files: []string{"cpu.weight", "cpu.idle"}, Unit: Millicores, InPod: true, WhenLower: actuals.Warning},
		{Field: report.CPULimit, Files: []string{"cpu.max", "cpu.max.burst"}, Unit: Millicores, InPod: true, WhenLower: actuals.Critical},
		{Field: report.MemoryLimit, Files: []string{"memory.max"}, Unit: Bytes, InPod: true, WhenLower: actuals.Critical},
		{Field: report.MemoryRequest, Files: []string{"memory.min", "memory.low"}, Unit: Bytes, InPod: true, WhenLower: actuals.Warning},
		{Field: report.MemoryHigh, Files: []string{"memory.high"}, Unit: Bytes, WhenLower: actuals.Critical},
		{Field: report.MemorySwap, Files: []string{"memory.swap.max"}, Unit: Bytes, WhenLower: actuals.Critical},
		{Field: report.CPUSet, Files: []string{"cpuset.cpus", "cpuset.cpus.effective", "cpuset.cpus.exclusive"}, Unit: CPUList, WhenLower: actuals.Critical},
		{Field: "hugepages-*", Files: []string{"hugetlb.*B.max"}, Unit: Bytes, InPod: true, WhenLower: actuals.Critical},
	}
}

// SettingOf returns the row of a field, and reports false if there is none.
func SettingOf(field report.Field) (Setting, bool) {
	for _, setting := range Settings() {
		if FieldMatches(setting.Field, field) {
			return setting, true
		}
	}
	return Setting{}, false
}

// FieldMatches reports whether a field is one that a pattern stands for.
func FieldMatches(pattern, field report.Field) bool {
	matches, _ := path.Match(string(pattern), string(field))
	return matches
}
