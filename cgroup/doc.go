// Package cgroup has the types of a Kubernetes node's cgroup v2 directories, and one parser for each of their files.
// The package hierarchy reads and watches them.
package cgroup
