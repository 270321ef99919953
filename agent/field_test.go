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
			"empty-pod-level warning PodCgroupMismatch cpu.request ClassedBestEffort RemoveEmptyResources",
			"escaped warning OutsidePodCgroup WrongCgroupDriver SetSystemdCgroup",
			"static-db-node-1 warning Orphan StaticPodWithoutMirror LeaveStaticPod",
			"tmpfs-full warning ResizeFailed SharedMemoryAboveLimit DeleteSharedFiles",
		},
		"field-1.37-qos-before": nil,
		"field-1.37-qos-after": {
			"huge-pages critical PodCgroupMismatch hugepages-2Mi HugePagesReset RecreateForHugePages",
			"pod-level critical PodCgroupMismatch memory.high StaleMemoryHigh RaiseLimitAboveRequest",
			"request-only warning PodCgroupMismatch memory.request StalePodProtection RecreatePod",
			"throttled critical RuntimeMismatch memory.high StaleMemoryHigh RaiseLimitAboveRequest",
		},
		"field-1.37-resize":                 {"limit-added warning ResizeFailed SharedMemoryAboveLimit DeleteSharedFiles"},
		"derived-workload-partitioning":     nil,
		"derived-crio-quota-annotation":     nil,
		"derived-resized-during-init":       nil,
		"derived-high-above-the-limit":      nil,
		"derived-memoryqos-without-cri":     nil,
		"derived-isolated-partition":        nil,
		"derived-leaked-run":                {"guaranteed warning Leaked RunOutlivedItsExit KillLeakedRun"},
		"derived-burstable-class-capped":    {"critical NodeCgroupMismatch memory.limit Undetermined RaiseNodeLimit"},
		"derived-high-below-the-request":    {"bystander critical RuntimeMismatch memory.high Undetermined RestartContainer"},
		"derived-deferred-by-disk-pressure": {"deferred warning ResizeDeferred NodeUnderPressure RelievePressure"},
		"derived-kubelet-with-the-fix":      {"oom-loop critical PodCgroupMismatch memory.limit Undetermined RecreatePod"},
		"derived-crun-pinned-10m":           {"guaranteed critical KernelMismatch cpu.limit CrunQuota UpgradeCrun"},
		"derived-killed-before-it-settles":  {"oom-loop critical RuntimeMismatch memory.limit ChangedAtEveryStart StopWriter"},
		"derived-old-static-pod":            {"static-node-1 warning Orphan StaticPodReplaced StopOlderGeneration"},
		"derived-gvisor-outside-its-pod":    {"guaranteed warning OutsidePodCgroup WrongCgroupDriver SetRunscSystemdCgroup"},
		"derived-deferred-with-room":        {"odd-numbers warning ResizeDeferred RoomHasBeenFreed AwaitAdmission"},
		"derived-newer-kubelet":             nil,
		"derived-pod-level-request-alone": {
			"pod-level warning PodCgroupMismatch memory.high StalePodProtection RecreatePod",
			"pod-level warning PodCgroupMismatch memory.request StalePodProtection RecreatePod",
		},
		"derived-factor-removed":            {"bystander critical RuntimeMismatch memory.high StaleMemoryHigh RestartContainer"},
		"derived-exclusive-cpus-lost":       {"whole-cpu warning PodCgroupMismatch cpu.limit ExclusiveCPUsLost RecreatePod"},
		"derived-limit-in-millibytes":       {"memory-only info OutOfMemory memory.limit LimitInWrongUnit CorrectUnit"},
		"unreadable/derived-no-pod-cgroups": {"warning Unverifiable NoPodCgroups EnablePodCgroups"},
		"field-1.38":                        nil,
	} {
		t.Run(name, func(t *testing.T) {
			result, err := agent.CheckRecording(agent.Recording{Path: "testdata/field/" + name + ".tar.gz"})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range result.Findings {
				if f.IsAlarm() || f.Reason == actuals.OutOfMemory || (name == "field-1.38" && f.Reason == actuals.VolumeNotResized) {
					got = append(got, strings.Join(strings.Fields(fmt.Sprintln(f.Pod, f.Severity, f.Reason, f.Field, f.Cause, f.Next)), " "))
				}
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("the alarms are:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}
