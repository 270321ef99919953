package agent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
)

// TestNodesFromTheField has recordings of real nodes with a pod that is odd and healthy, or broken in a way that is
// hard to see. The alarms that each should raise are model-labelled from what was done to its pods.
func TestNodesFromTheField(t *testing.T) {
	for name, want := range map[string][]string{
		"field-1.34-mesh": nil,
		"field-1.34-faults": {
			"empty-pod-level warning PodCgroupMismatch cpu.request ClassedBestEffort",
			"escaped warning OutsidePodCgroup WrongCgroupDriver",
			"static-db-node-1 warning Orphan StaticPodWithoutMirror",
			"tmpfs-full warning ResizeFailed SharedMemoryAboveLimit",
		},
		"field-1.37-qos-before": nil,
		"field-1.37-qos-after": {
			"huge-pages critical PodCgroupMismatch hugepages-2Mi HugePagesReset",
			"pod-level critical PodCgroupMismatch memory.high StaleMemoryHigh",
			"request-only warning PodCgroupMismatch memory.request StalePodProtection",
			"throttled critical RuntimeMismatch memory.high StaleMemoryHigh",
		},
		"field-1.37-resize":                {"limit-added warning ResizeFailed SharedMemoryAboveLimit"},
		"derived-workload-partitioning":    nil,
		"derived-crio-quota-annotation":    nil,
		"derived-crun-pinned-10m":          {"guaranteed critical KernelMismatch cpu.limit CrunQuota"},
		"derived-killed-before-it-settles": {"oom-loop critical RuntimeMismatch memory.limit ChangedAtEveryStart"},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := agent.CheckRecording(agent.Recording{Path: "testdata/field/" + name + ".tar.gz"})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range result.Findings {
				if f.Severity.Exceeds(actuals.Info) {
					got = append(got, strings.Join(strings.Fields(fmt.Sprintln(f.Pod, f.Severity, f.Reason, f.Field, f.Cause)), " "))
				}
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("the alarms are:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}
