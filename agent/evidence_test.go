package agent_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
)

// This file judges each recording again with less evidence, and under the name of each runtime.

// variant is a way to take evidence away, or to cast doubt on it.
type variant struct {
	name   string
	change func(*observation.Reading)
	// stillProves reports whether the other layers still show an alarm of the whole recording.
	stillProves func(alarm report.Finding) bool
}

func without(layer actuals.Layer) func(*observation.Reading) {
	return func(reading *observation.Reading) {
		reading.Errors[layer] = errors.New("it was taken away")
		for _, pod := range reading.Pods {
			switch layer {
			case actuals.LayerAPI:
				pod.Object = nil
			case actuals.LayerRuntime:
				pod.Runtime = nil
			case actuals.LayerKernel:
				pod.Cgroup = nil
				reading.Cgroups = nil
			case actuals.LayerNode:
				reading.Node = nil
			}
		}
	}
}

// runBy renames the runtime. cri-dockerd reports no resources, and only containerd tells what kubelet asked for at first.
func runBy(name string) func(*observation.Reading) {
	return func(reading *observation.Reading) {
		reading.Runtime.Name = name
		for _, pod := range reading.Pods {
			for i := range pod.Containers() {
				known := &pod.Runtime.Containers[i]
				known.Creation = nil
				known.CreationShares = 0
				if name == "docker" {
					known.Record = nil
					known.Spec = nil
				}
			}
			if pod.Object == nil {
				continue
			}
			status := &pod.Object.Status
			for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses} {
				for i := range statuses {
					statuses[i].ContainerID = strings.Replace(statuses[i].ContainerID, "containerd://", name+"://", 1)
				}
			}
		}
	}
}

// needsNoRecord leaves out what is about a container that is down, as its record is all that is left of it.
func needsNoRecord(alarm report.Finding) bool {
	// Without a record, exclusive CPUs can explain a missing quota, and another throttling factor an old memory.high.
	if alarm.Cause == "ExclusiveCPUsLost" || hasHighOfAnotherFactor(alarm) {
		return false
	}
	// Only its sandbox shows how long a static pod has had no mirror.
	return alarm.Pod != "oom-loop" && !strings.HasPrefix(alarm.Cause, "StaticPod") && alarm.Reason != actuals.OutsidePodCgroup && alarm.Reason != actuals.StatusMismatch
}

func hasHighOfAnotherFactor(alarm report.Finding) bool {
	return alarm.Cause == "StaleMemoryHigh" && alarm.Next == "RestartContainer"
}

var variants = []variant{
	{"no API", without(actuals.LayerAPI), func(alarm report.Finding) bool {
		// That recording is of CRI-O, whose record alone proves nothing.
		return alarm.Reason == actuals.KernelMismatch && alarm.Cause != "CrunQuota"
	}},
	{"no Node", without(actuals.LayerNode), func(alarm report.Finding) bool { return alarm.Pod != "" }},
	{"no runtime", without(actuals.LayerRuntime), needsNoRecord},
	{"no cgroups", without(actuals.LayerKernel), func(alarm report.Finding) bool { return alarm.Class() == actuals.Resize }},
	{"CRI-O", runBy("cri-o"), func(alarm report.Finding) bool {
		// A container that is down may have been resized since its last run, unless the runtime tells what that began with.
		return (alarm.Pod != "oom-loop" || alarm.Container == "") && !hasHighOfAnotherFactor(alarm)
	}},
	{"cri-dockerd", runBy("docker"), needsNoRecord},
}

// alarmsIn returns a recording's findings above info, but for those about what cannot be read.
func alarmsIn(t *testing.T, file string, change func(*observation.Reading)) map[report.Key]report.Finding {
	t.Helper()
	recorded, err := snapshot.Open(file, "")
	if err != nil {
		t.Fatal(err)
	}
	change(recorded.Observation)
	alarms := map[report.Key]report.Finding{}
	for _, finding := range track.Recorded(recorded.Observation, track.Options{}).Findings {
		if finding.IsAlarm() && finding.Reason != actuals.Unverifiable {
			alarms[finding.Key()] = finding
		}
	}
	return alarms
}

func TestLessEvidenceMakesNoAlarmAndHidesNoneThatTheRestProves(t *testing.T) {
	files, _ := filepath.Glob("testdata/*/*.tar.gz")
	for _, file := range files {
		whole := alarmsIn(t, file, func(*observation.Reading) {})
		for _, v := range variants {
			// Only the Node shows that a kubelet is newer than the table.
			if strings.Contains(file, "newer-kubelet") && v.name == "no Node" {
				continue
			}
			less := alarmsIn(t, file, v.change)
			for key := range less {
				if _, isTrue := whole[key]; !isTrue {
					t.Errorf("%s with %s: false alarm %v: %s", file, v.name, key, less[key].Message)
				}
			}
			for key, alarm := range whole {
				if _, isFound := less[key]; !isFound && v.stillProves(alarm) {
					t.Errorf("%s with %s: missed %v", file, v.name, key)
				}
			}
		}
	}
	if len(files) == 0 {
		t.Error("no recordings")
	}
}
