// Package verify compares the layers of a node: spec, allocation, status, runtime and kernel.
//
// It does no I/O, is given the time, and changes nothing that it is given. So the agent, the command line and
// snapshots all get the same verdict. A node is judged in four steps:
//
//  1. CluesIn and Facts.Learn work out how the node's kubelet and runtime are set up, from all its pods.
//  2. JudgePod compares one pod's layers, and Pod.Diagnose names the causes of what it found.
//  3. JudgeNode checks what belongs to no pod.
//  4. NewReport puts the results together.
package verify
