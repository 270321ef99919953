package kubelet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestBehaviours(t *testing.T) {
	const volumes = "InPlacePodVerticalScalingMemoryBackedVolumes"
	for _, test := range []struct {
		version   string
		declared  []string
		behaviour Behaviour
		want      bool
	}{
		{"v1.36.3-eks-1", nil, CrashLoopBug, true},
		{"v1.36.4", nil, CrashLoopBug, false},
		{"v1.34.9", nil, CrashLoopBug, true},
		{"", nil, CrashLoopBug, false},
		{"v1.37.2", nil, HugePagesBug, true},
		{"v1.38.0-rc.0", nil, HugePagesBug, false},
		{"v1.37.2", nil, ResizesMemoryVolumes, false},
		{"v1.37.2", []string{volumes}, ResizesMemoryVolumes, true},
		{"v1.38.0", nil, ResizesMemoryVolumes, true},
		{"v1.38.0", []string{"Other"}, ResizesMemoryVolumes, false},
		{"v1.45.0", []string{"Other"}, ResizesMemoryVolumes, true},
		{"v1.38.0", []string{"Other"}, AddsClaimedResources, false},
		{"v1.38.0", []string{"DRAExtraNodeAllocatableResources"}, AddsClaimedResources, true},
	} {
		node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: test.version}, DeclaredFeatures: test.declared}}
		if got := VersionOf(node).Has(test.behaviour); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

func TestEachBehaviourHasARow(t *testing.T) {
	for behaviour := range HugePagesBug + 1 {
		if row, ok := behaviours[behaviour]; !ok || row.first > NewestMinor || row.last >= NewestMinor {
			t.Errorf("behaviour %d has the row %+v", behaviour, row)
		}
	}
}
