// Package verify compares the layers of a node: spec, allocation, status, runtime and kernel. It returns candidates,
// which are findings that have yet to settle and to be given a cause.
//
// It does no I/O, is given the time, and changes nothing that it is given. So the agent, the plugin and snapshots all
// get the same verdict. A node is judged in three steps:
//
//  1. NewCheck joins the layers of a pod. Its Clues, and Facts.Learn, show how the node's kubelet and runtime are set up.
//  2. Check.Judge compares the pod's layers.
//  3. JudgeNode checks what belongs to no pod.
package verify
