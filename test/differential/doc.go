// Package differential tests Actuary's rules for a pod's cgroup against kubelet's own code.
//
// test/tools/podcgroups makes random pods, each with the cgroup that one release of kubelet gives it. The tests put
// them in snapshots of simulated nodes, and check those through Actuary's public API. By default they take the
// samples in testdata. `make differential` builds the generator for each release, and takes 100,000 pods from each.
package differential
