//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

func needs(t *testing.T, behaviour kubelet.Behaviour) {
	t.Helper()
	if !kubelet.VersionOf(cluster.node).Has(behaviour) {
		t.Skip("it needs Kubernetes 1.38, as the profile of that name has")
	}
}

// TestPreemptionIsNoAlarm has the scheduler evict a pod that is slow to stop, for the resize of another.
func TestPreemptionIsNoAlarm(t *testing.T) {
	needs(t, kubelet.SchedulerPreempts)
	s := begin(t)
	s.kubectl("create", "priorityclass", "above-others", "--value=1000")
	t.Cleanup(func() { s.kubectl("delete", "priorityclass", "above-others") })
	overHalf := fixture.Size(fmt.Sprintf("50m/500m %[1]dMi/%[1]dMi", cluster.node.Status.Allocatable.Memory().Value()*6/10>>20))
	s.start(fixture.Pod("important", usual, func(spec *corev1.PodSpec) { spec.PriorityClassName = "above-others" }),
		fixture.Pod("victim", overHalf, fixture.Args("-ignore-term"), func(spec *corev1.PodSpec) { spec.TerminationGracePeriodSeconds = new(int64(40)) }))
	s.resize("important", overHalf)
	s.await("the agent to see the preemption", func(context.Context) error {
		result, err := s.agentsReport("important")
		isPreempting := func(f report.Finding) bool { return f.Cause == string(kubelet.SchedulerPreempting) }
		if err == nil && !slices.ContainsFunc(result.Findings, isPreempting) {
			return errors.New(asJSON(result.Findings))
		}
		return err
	})
	s.awaitSettled("important")
	s.assertHealthy()
	s.assertNoAlarm()
}

func TestMemoryVolumeGrows(t *testing.T) {
	needs(t, kubelet.ResizesMemoryVolumes)
	s := begin(t)
	s.start(fixture.Pod("volume", usual, withMemoryVolume))
	s.resize("volume", "50m/500m 32Mi/256Mi")
	s.awaitSettled("volume")
	if mount := s.sh(fmt.Sprintf("grep %s/volumes /proc/mounts", s.pod("volume").UID)); !strings.Contains(mount, "size=262144k") {
		t.Errorf("the volume is %s", mount)
	}
	if findings := s.assertHealthy().Findings; slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Reason == actuals.VolumeNotResized }) {
		t.Errorf("got %s", asJSON(findings))
	}
}

func withMemoryVolume(spec *corev1.PodSpec) {
	spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "files", MountPath: "/files"}}
}
