//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
)

const staticManifest = "/etc/kubernetes/manifests/static.json"

// shape is a pod, and the patch that resizes it, if any.
type shape struct {
	pod    *corev1.Pod
	resize string
}

func shapes() []shape {
	sidecar := fixture.Container("proxy", "20m/300m 16Mi/48Mi")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	all := []shape{
		{pod: fixture.Pod("best-effort", "")},
		{pod: fixture.Pod("finished", usual, fixture.Args("-exit"), func(s *corev1.PodSpec) { s.RestartPolicy = corev1.RestartPolicyNever })},
		{pod: fixture.Pod("overhead", "20m/300m 16Mi/64Mi", func(s *corev1.PodSpec) { s.RuntimeClassName = new("overhead") })},
		{pod: fixture.Pod("big-init", "10m/300m 16Mi/32Mi", func(s *corev1.PodSpec) {
			s.InitContainers = []corev1.Container{fixture.Container("setup", "40m/900m 64Mi/256Mi", "-exit")}
		})},
		{pod: fixture.Pod("one-unlimited", "10m/300m 16Mi/64Mi", func(s *corev1.PodSpec) {
			s.Containers = append(s.Containers, fixture.Container("log", "/ 8Mi/"))
		})},
		// Up to 1.36 the sidecar's limits keep this pod capped, although the init container after it has none.
		{pod: fixture.Pod("mesh", "10m/300m 16Mi/64Mi", func(s *corev1.PodSpec) {
			s.InitContainers = []corev1.Container{sidecar, fixture.Container("setup", "", "-exit")}
		})},
		{fixture.Pod("guaranteed", "200m/200m 64Mi/64Mi", restartToShrink), appPatch("100m/100m 48Mi/48Mi")},
		{fixture.Pod("grown", "10m/300m 16Mi/64Mi", restartIfSwapped), appPatch("33m/417m 30M/100M")},
		{fixture.Pod("shrunk", "140m/500m 64Mi/128Mi", restartToShrink), appPatch("130m/255m 32Mi/96Mi")},
		{fixture.Pod("floors", "10m/300m 16Mi/32Mi"), appPatch("1m/5m 16Mi/32Mi")},
		{fixture.Pod("restart-to-resize", "10m/300m 32Mi/64Mi", fixture.RestartToResize), appPatch("10m/300m 48Mi/96Mi")},
		{
			fixture.Pod("sidecar", "20m/300m 16Mi/64Mi", func(s *corev1.PodSpec) { s.InitContainers = []corev1.Container{sidecar} }),
			`{"spec":{"initContainers":[{"name":"proxy","resources":{"limits":{"cpu":"125m"}}}],"containers":[{"name":"app","resources":{"requests":{"cpu":"25m"},"limits":{"cpu":"215m"}}}]}}`,
		},
		podLevelShape(),
	}
	if cluster.node.Status.Allocatable.Cpu().MilliValue() >= 1900 {
		all = append(all, shape{pod: fixture.Pod("whole-cpu", "1/1 64Mi/64Mi")})
	}
	// These profiles change only how a size reaches the kernel, which a few pods show.
	if slices.Contains([]string{"static-cpu", "memory-qos", "cgroupfs-period", "no-quota"}, os.Getenv("TESTNODE_PROFILE")) || podsHaveSwap() {
		all = slices.DeleteFunc(all, func(s shape) bool {
			return !slices.Contains([]string{"grown", "floors", "pod-level", "whole-cpu"}, s.pod.Name)
		})
	}
	return all
}

// restartIfSwapped is needed because kubelet refuses to resize the memory of a container with swap in place.
func restartIfSwapped(spec *corev1.PodSpec) {
	if podsHaveSwap() {
		fixture.RestartToResize(spec)
	}
}

// restartToShrink is needed because 1.33 refuses to lower a memory limit in place.
func restartToShrink(spec *corev1.PodSpec) {
	if kubeletMinor() < 34 {
		fixture.RestartToResize(spec)
	}
}

// podLevelShape has resources on the pod itself. 1.33 drops them, and they can be resized from 1.36.
func podLevelShape() shape {
	pod := fixture.Pod("pod-level", "", func(s *corev1.PodSpec) {
		s.Resources = new(fixture.Size("30m/600m 64Mi/128Mi").Requirements())
		s.Containers = append(s.Containers, fixture.Container("log", "10m/300m"))
	})
	if kubeletMinor() < 36 {
		return shape{pod: pod}
	}
	size := fixture.Size("60m/700m 96Mi/160Mi")
	if podsHaveSwap() && kubeletMinor() >= 38 {
		// The pod's swap limit comes from its request, and is written only once.
		size = "60m/700m 64Mi/160Mi"
	}
	return shape{pod, fmt.Sprintf(`{"spec":{"resources":%s}}`, asJSON(size.Requirements()))}
}

// kubeletMinor is 34 for Kubernetes 1.34.
func kubeletMinor() uint {
	return version.MustParseGeneric(cluster.node.Status.NodeInfo.KubeletVersion).Minor()
}

// isOldKubelet reports whether kubelet forgets the pod's cgroup when a container is resized while it is down.
func isOldKubelet() bool { return kubeletMinor() < 37 }

// awaitNewRequests is for 1.33, which has no observedGeneration: a pod looks settled until kubelet sees its resize.
func (s *scenario) awaitNewRequests(name string) {
	s.Helper()
	s.awaitPod(name, "to show its new requests", func(pod *corev1.Pod) error {
		app := slices.IndexFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == "app" })
		if allocated := pod.Status.ContainerStatuses[app].AllocatedResources; !equality.Semantic.DeepEqual(allocated, pod.Spec.Containers[0].Resources.Requests) {
			return fmt.Errorf("it is allocated %s", asJSON(allocated))
		}
		return nil
	})
}

// TestShapes runs a pod of each shape on a healthy node, and resizes those that can be.
func TestShapes(t *testing.T) {
	s := begin(t)
	s.runShapes()

	live := s.assertHealthy()
	assertExpectedDifferences(t, live)
	s.record("healthy")
	s.hurryAnnotation("the totals and limits that verify has", func(a *actuals.Actuals) bool {
		return a.Totals == live.Totals && a.Limits == live.Limits && a.State == actuals.OK && len(a.Pods) == 0
	})

	s.sh("systemctl daemon-reload")
	s.assertHealthy()
	s.assertNoAlarm()
}

func (s *scenario) runShapes() {
	s.Helper()
	_, err := cluster.client.NodeV1().RuntimeClasses().Create(s.ctx, &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: "overhead"}, Handler: "runc",
		Overhead: &nodev1.Overhead{PodFixed: fixture.Size("30m/ 20Mi/").Requirements().Requests},
	}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		s.must(err)
	}
	s.sh("echo " + process.Quote(asJSON(fixture.Pod("static", "10m/300m 16Mi/32Mi"))) + " >" + staticManifest)
	for _, shape := range shapes() {
		s.create(shape.pod)
	}
	for _, shape := range shapes() {
		s.awaitSettled(shape.pod.Name)
	}
	// The ephemeral container comes before the resize, so that it keeps the limits that it inherited.
	s.addEphemeral("pod-level")
	for _, shape := range shapes() {
		if shape.resize != "" {
			s.must(s.tryResize(shape.pod.Name, shape.resize))
		}
	}
	for _, shape := range shapes() {
		if kubeletMinor() < 34 {
			s.awaitNewRequests(shape.pod.Name)
		}
		s.awaitSettled(shape.pod.Name)
	}
	s.awaitSettled("static-" + cluster.node.Name)
}

func (s *scenario) addEphemeral(name string) {
	s.Helper()
	pod := s.pod(name)
	debugger := corev1.EphemeralContainerCommon(fixture.Container("debugger", ""))
	debugger.Resources = corev1.ResourceRequirements{}
	pod.ResourceVersion = ""
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: debugger}}
	_, err := pods().UpdateEphemeralContainers(s.ctx, name, pod, metav1.UpdateOptions{})
	s.must(err)
	s.awaitSettled(name)
}

// assertExpectedDifferences also shows that a profile's setting took effect.
func assertExpectedDifferences(t *testing.T, live *report.Report) {
	t.Helper()
	byProfile := map[string][]string{
		"default":         {"grown app Rounded cpu.limit 417m 420m", "floors app Rounded cpu.limit 5m 10m", "shrunk  Rounded cpu.request 130m 130m"},
		"kind":            {"grown app Rounded cpu.limit 417m 420m"},
		"static-cpu":      {"whole-cpu app QuotaDisabled cpu.limit 1 unlimited", "whole-cpu  QuotaDisabled cpu.limit 1 unlimited"},
		"no-quota":        {"grown app QuotaDisabled cpu.limit 417m unlimited"},
		"cgroupfs-period": {"floors app Rounded cpu.limit 5m 33m"},
	}
	profile := os.Getenv("TESTNODE_PROFILE")
	assertFindings(t, live, append(byProfile[profile], "grown app Rounded memory.limit 100M 97656Ki"))
	if profile == "cgroupfs-period" && live.NodeInfo.CgroupDriver != "cgroupfs" {
		t.Errorf("the driver is %s", live.NodeInfo.CgroupDriver)
	}
	if !podsHaveSwap() {
		return
	}
	grown := live.Filter(func(pod *report.Pod) bool { return pod.Name == "grown" }).Pods[0].Containers[0]
	if files := grown.Cgroup; len(grown.Unverified) > 0 || files.MemoryLow != "29999104" || files.MemoryHigh == "max" || files.SwapMax == "0" {
		t.Errorf("MemoryQoS and swap do not show in %s", asJSON(grown))
	}
}

// assertFindings checks that a report has findings that start "POD CONTAINER REASON FIELD EXPECTED ACTUAL".
func assertFindings(t *testing.T, result *report.Report, want []string) {
	t.Helper()
	var got []string
	for _, f := range result.Findings {
		got = append(got, fmt.Sprint(f.Pod, " ", f.Container, " ", f.Reason, " ", f.Field, " ", f.Expected, " ", f.Actual))
	}
	for _, line := range want {
		if !slices.ContainsFunc(got, func(found string) bool { return strings.HasPrefix(found, line) }) {
			t.Errorf("no finding %q among:\n%s", line, strings.Join(got, "\n"))
		}
	}
}
