package kubelet

import corev1 "k8s.io/api/core/v1"

// Minor is the minor release of a kubelet: 37 for v1.37.2. It is 0 if that is not known.
type Minor uint

func parse(text string) Version {
	return VersionOf(&corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: text}}})
}

// MinorOf reads the version that a Node reports.
func MinorOf(kubeletVersion string) Minor { return Minor(parse(kubeletVersion).minor) }

// CapsPodByRunningSum reports whether the kubelet has that behaviour.
func (m Minor) CapsPodByRunningSum() bool { return Version{minor: uint(m)}.Has(CapsPodByRunningSum) }

// WritesSystemdQuota reports whether the kubelet has that behaviour.
func (m Minor) WritesSystemdQuota() bool { return Version{minor: uint(m)}.Has(WritesSystemdQuota) }

// HasCrashLoopBug reports whether the kubelet has that bug.
func HasCrashLoopBug(kubeletVersion string) bool { return parse(kubeletVersion).Has(CrashLoopBug) }
