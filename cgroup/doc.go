// Package cgroup finds, reads and watches the cgroup v2 directories of a Kubernetes node's pods and containers.
//
// It needs no configuration: both cgroup drivers, any cgroup root, and the names that containerd, CRI-O,
// cri-dockerd and crun use are recognised. It never opens a file for writing.
package cgroup
