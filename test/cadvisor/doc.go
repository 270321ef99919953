// Package cadvisor measures Actuary beside cAdvisor, as kubelet embeds it, on the same real cgroups. It also runs
// Actuary under the chart's memory limit.
//
// It makes cgroups, so it runs only on the emulated node: use `make bench-node`.
package cadvisor
