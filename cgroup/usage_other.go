//go:build !linux

package cgroup

func (h *Hierarchy) mountedUsage(dir string) (Usage, error) { return h.copiedUsage(dir) }
