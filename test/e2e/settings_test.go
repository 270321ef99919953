//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestStaleSettings makes ordinary resizes, after each of which an unmodified kubelet 1.37 leaves a pod worse off.
func TestStaleSettings(t *testing.T) {
	const hugePages corev1.ResourceName = "hugepages-2Mi"
	if os.Getenv("TESTNODE_PROFILE") != "memory-qos" {
		t.Skip("it needs MemoryQoS and huge pages, as the memory-qos profile has")
	}
	s := begin(t)
	s.start(
		fixture.Pod("throttled", "50m/500m 32Mi/64Mi"),
		fixture.Pod("request-only", usual),
		fixture.Pod("pod-level", "", func(spec *corev1.PodSpec) { spec.Resources = new(fixture.Size("50m/600m 96Mi/160Mi").Requirements()) }),
		fixture.Pod("huge-pages", usual, func(spec *corev1.PodSpec) {
			spec.Containers[0].Resources.Limits[hugePages] = resource.MustParse("16Mi")
		}),
		fixture.Pod("volume", "50m/500m 32Mi/112Mi", func(spec *corev1.PodSpec) {
			inMemory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
			spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: inMemory}}}
			spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
		}),
	)
	s.assertHealthy()
	s.assertNoAlarm()

	s.resize("throttled", "50m/500m 512Mi/512Mi")
	s.resize("request-only", "50m/500m 100Mi/128Mi")
	s.must(s.tryResize("pod-level", fmt.Sprintf(`{"spec":{"resources":%s}}`, asJSON(fixture.Size("50m/600m 512Mi/512Mi").Requirements()))))
	s.resize("huge-pages", "60m/600m 48Mi/160Mi")
	s.resize("volume", "50m/500m 32Mi/316Mi")

	throttled := s.awaitReason("throttled", actuals.Critical, actuals.RuntimeMismatch)
	s.awaitReason("request-only", actuals.Warning, actuals.PodCgroupMismatch)
	s.awaitReason("pod-level", actuals.Critical, actuals.PodCgroupMismatch)
	s.awaitReason("huge-pages", actuals.Critical, actuals.PodCgroupMismatch)
	s.awaitSettled("volume")
	live := s.verify()
	assertCauses(t, live,
		"throttled RuntimeMismatch memory.high StaleMemoryHigh",
		"request-only PodCgroupMismatch memory.request StalePodProtection",
		"pod-level PodCgroupMismatch memory.high StaleMemoryHigh",
		"huge-pages PodCgroupMismatch hugepages-2Mi HugePagesReset")
	assertFindings(t, live, []string{"volume  VolumeNotResized  316Mi 112Mi"})
	s.record("stale-settings")

	_, container := s.cgroups("throttled")
	inKernel := strings.TrimSpace(s.sh("cat " + container + "/memory.high"))
	if effective, _ := throttled.Containers[0].Actual.Limits.Memory.Get(); strconv.FormatInt(int64(effective), 10) != inKernel {
		t.Errorf("the effective limit is published as %d, and memory.high is %s", effective, inKernel)
	}
	volume := "/var/lib/kubelet/pods/" + string(s.pod("volume").UID) + "/volumes/*/scratch"
	if size := strings.TrimSpace(s.sh("df --block-size=1M --output=size " + volume + " | tail -1")); size != "112" {
		t.Errorf("the volume has %s MiB", size)
	}

	// Each is the resize that the finding's advice names.
	s.resize("throttled", "50m/500m 512Mi/520Mi")
	s.resize("request-only", "50m/500m 100Mi/160Mi")
	s.must(s.tryResize("pod-level", fmt.Sprintf(`{"spec":{"resources":%s}}`, asJSON(fixture.Size("50m/600m 512Mi/520Mi").Requirements()))))
	s.delete("huge-pages")
	s.awaitRecovery()
}
