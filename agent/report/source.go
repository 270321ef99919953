package report

// Source is what read the node for a report. It is empty where Actuary read the node's own files.
type Source string

// FromKubelet is a report made from kubelet's metrics. Those have the kernel's memory.max, cpu.max and cpu.weight, and
// usage. They lack the runtime's records, the other settings and the kills.
const FromKubelet Source = "kubelet"
