//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

const larger fixture.Size = "100m/900m 64Mi/256Mi"

// fault is something that goes wrong with one pod.
type fault struct {
	pod *corev1.Pod
	// cause breaks the pod, and returns how to mend it.
	cause func(s *scenario, name string) (mend func())
	// findings has, as assertFindings takes them but without the pod's name, all reasons that the pod may have.
	findings []string
	// why is the cause that a snapshot of the node must give for each of them.
	why string
}

func faults() []fault {
	return []fault{
		{fixture.Pod("update-ignored", usual), func(s *scenario, name string) func() {
			mend := s.breakUpdates(name, ignoreUpdates)
			s.resize(name, larger)
			s.awaitSettled(name)
			return func() { mend(); s.resize(name, "60m/800m 64Mi/200Mi") }
		}, []string{"app KernelMismatch cpu.limit 900m 500m", "app KernelMismatch memory.limit 256Mi 128Mi", "app KernelMismatch cpu.request 100m"}, "ResizeNeverApplied"},

		{fixture.Pod("update-fails", usual), func(s *scenario, name string) func() {
			mend := s.breakUpdates(name, failUpdates)
			s.resize(name, larger)
			return mend
		}, []string{" ResizeFailed"}, "RuntimeRefused"},

		{fixture.Pod("shrink-blocked", usual, fixture.Args("-hold-mib=60")), func(s *scenario, name string) func() {
			s.resize(name, "50m/500m 32Mi/40Mi")
			return func() { s.resize(name, "50m/500m 32Mi/100Mi") }
		}, []string{" ResizeFailed"}, "UsageAboveLimit"},

		{fixture.Pod("burst", usual), func(s *scenario, name string) func() {
			_, container := s.cgroups(name)
			s.write(container, "cpu.max.burst", "40000")
			s.resize(name, "50m/200m 32Mi/128Mi")
			return func() { s.write(container, "cpu.max.burst", "0") }
		}, []string{" ResizeFailed"}, "BurstAboveQuota"},

		{fixture.Pod("deferred", "50m/ 32Mi/128Mi"), func(s *scenario, name string) func() {
			s.resize(name, fixture.Size(cluster.node.Status.Allocatable.Cpu().String()+"/"))
			return func() { s.resize(name, "50m/") }
		}, []string{" ResizeDeferred"}, "NodeLacksRoom"},

		{fixture.Pod("kernel-edited", usual), func(s *scenario, name string) func() {
			_, container := s.cgroups(name)
			s.write(container, "memory.max", "134213632")
			return func() { s.write(container, "memory.max", "128M") }
		}, []string{"app KernelMismatch memory.limit 128Mi 131068Ki"}, "ChangedFromOutside"},

		{fixture.Pod("pod-cgroup-low", usual), func(s *scenario, name string) func() {
			pod, _ := s.cgroups(name)
			s.write(pod, "memory.max", "48M")
			return func() { s.write(pod, "memory.max", "128M") }
		}, []string{" PodCgroupMismatch memory.limit 128Mi 48Mi"}, "ChangedFromOutside"},

		{fixture.Pod("limit-lost", usual), func(s *scenario, name string) func() {
			pod, container := s.cgroups(name)
			set := func(value string) { s.write(pod, "cpu.max", value); s.write(container, "cpu.max", value) }
			set("max")
			return func() { set("50000") }
		}, []string{"app KernelMismatch cpu.limit 500m unlimited", " PodCgroupMismatch cpu.limit 500m unlimited"}, "ChangedFromOutside"},

		{fixture.Pod("runtime-edited", usual), func(s *scenario, name string) func() {
			s.sh("crictl update --cpu-share 1540 --cpu-quota 25000 " + s.containerID(name))
			return func() { s.resize(name, "60m/400m 32Mi/128Mi") }
		}, []string{"app RuntimeMismatch cpu.request 50m 1504m", "app RuntimeMismatch cpu.limit 500m 250m"}, "ChangedFromOutside"},
	}
}

func (f fault) reasons() []actuals.Reason {
	var reasons []actuals.Reason
	for _, finding := range f.findings {
		reasons = append(reasons, actuals.Reason(strings.Split(finding, " ")[1]))
	}
	return slices.Compact(slices.Sorted(slices.Values(reasons)))
}

// TestFaults gives each pod one fault, beside a bystander, and then mends them all.
func TestFaults(t *testing.T) {
	s := begin(t)
	all := []*corev1.Pod{fixture.Pod("bystander", "10m/500m 32Mi/128Mi")}
	for _, f := range faults() {
		all = append(all, f.pod)
	}
	s.start(all...)
	var mends []func()
	for _, f := range faults() {
		mends = append(mends, f.cause(s, f.pod.Name))
	}

	var published *actuals.Actuals
	for _, f := range faults() {
		uid := s.pod(f.pod.Name).UID
		published = s.hurryAnnotation(fmt.Sprint(f.reasons(), " for ", f.pod.Name), func(a *actuals.Actuals) bool {
			entry, _ := a.Pod(uid)
			return slices.Equal(slices.Sorted(slices.Values(entry.Reasons)), f.reasons())
		})
	}
	if _, listed := published.Pod(s.pod("bystander").UID); listed || published.State != actuals.Drift {
		t.Errorf("published %s, want Drift without the bystander", asJSON(published))
	}
	live := s.verify()
	s.assertMatchesKernel(live)
	s.record("broken")
	recorded := s.decode(s.sh("actuary snapshot -f - | actuary verify --snapshot - --output json || true"))
	published = s.hurryAnnotation("all that verify has", func(a *actuals.Actuals) bool { return a.Limits == live.Limits })
	for _, f := range faults() {
		assertFault(s, f, live, recorded)
		if f.reasons()[0] != actuals.ResizeDeferred {
			s.assertPublishedMatchesKernel(published, f.pod.Name)
		}
	}

	for _, mend := range mends {
		mend()
	}
	for _, f := range faults() {
		s.awaitSettled(f.pod.Name)
	}
	s.awaitRecovery()
	s.assertHealthy()
}

func assertFault(s *scenario, f fault, live, recorded *report.Report) {
	s.Helper()
	for _, finding := range f.findings {
		assertFindings(s.T, live, []string{f.pod.Name + " " + finding})
	}
	for _, finding := range live.Findings {
		if finding.Pod == f.pod.Name && finding.Severity.Exceeds(actuals.Info) && !slices.Contains(f.reasons(), finding.Reason) {
			s.Errorf("a second reason for one cause: %s", asJSON(finding))
		}
	}
	for _, finding := range recorded.Findings {
		if finding.Pod == f.pod.Name && slices.Contains(f.reasons(), finding.Reason) && finding.Cause != f.why {
			s.Errorf("the cause should be %s: %s", f.why, asJSON(finding))
		}
	}
	assertFindings(s.T, recorded, []string{f.pod.Name + " " + f.findings[0]})
}

// TestTooBig asks for more than the node has. kubelet marks that Infeasible, unless the API server is 1.37's,
// which refuses it.
func TestTooBig(t *testing.T) {
	s := begin(t)
	s.start(fixture.Pod("too-big", usual))
	server, err := cluster.client.ServerVersion()
	s.must(err)
	err = s.tryResize("too-big", appPatch("640/640 32Mi/128Mi"))
	if version.MustParseGeneric(server.GitVersion).Minor() >= 37 {
		if err == nil {
			t.Fatal("the API server admitted 640 CPUs")
		}
		s.assertHealthy()
		s.assertNoAlarm()
		return
	}
	s.must(err)
	s.awaitAnnotation("ResizeInfeasible", func(a *actuals.Actuals) bool { return a.Counts[actuals.ResizeInfeasible] == 1 })
	s.assertMatchesKernel(s.verify())
	s.assertNoAlarm(actuals.ResizeInfeasible)
	s.resize("too-big", usual)
	s.awaitRecovery()
}

// TestCrashLoop raises the limit of a container that is waiting to be restarted. Up to 1.36 kubelet forgets
// the pod's cgroup.
func TestCrashLoop(t *testing.T) {
	s := begin(t)
	s.create(fixture.Pod("oom-loop", "50m/1 16Mi/32Mi", fixture.Args("-hold-mib=100")))
	s.awaitPod("oom-loop", "to be OOM-killed three times", func(pod *corev1.Pod) error {
		if statuses := pod.Status.ContainerStatuses; len(statuses) == 0 || statuses[0].RestartCount < 2 || statuses[0].State.Running != nil {
			return errors.New(asJSON(statuses))
		}
		return nil
	})
	s.resize("oom-loop", "50m/1 16Mi/256Mi")
	if !isOldKubelet() {
		s.awaitSettled("oom-loop")
		s.assertHealthy()
		s.assertNoAlarm()
		return
	}
	published := s.awaitAnnotation("PodCgroupMismatch", func(a *actuals.Actuals) bool { return a.Counts[actuals.PodCgroupMismatch] == 1 })
	pod := s.sh("cat /sys/fs/cgroup/kubepods.slice/*/*" + strings.ReplaceAll(string(s.pod("oom-loop").UID), "-", "_") + ".slice/memory.max")
	got := published.Pods[0].Actual.Limits.Memory
	want := actuals.FromQuantity[actuals.Bytes](resource.MustParse(strings.TrimSpace(pod)))
	if got != actuals.Of(want) {
		t.Errorf("published a limit of %s, but the kernel has %s", got, want)
	}
	assertFindings(t, s.verify(), []string{"oom-loop  PodCgroupMismatch memory.limit 256Mi 32Mi"})
	s.record("crash-loop")
	s.delete("oom-loop")
	s.awaitRecovery()
}
