//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// These tests do what each finding says, and expect the node to be healthy afterwards.

// advised returns the part of a pod's advice that the first group of a pattern matches.
func (s *scenario) advised(result *report.Report, pod string, reason actuals.Reason, pattern string) string {
	s.Helper()
	i := slices.IndexFunc(result.Findings, func(f report.Finding) bool { return f.Pod == pod && f.Reason == reason })
	if i < 0 {
		s.Fatalf("%s has no %s: %s", pod, reason, asJSON(result.Findings))
	}
	match := regexp.MustCompile(pattern).FindStringSubmatch(result.Findings[i].Advice)
	if match == nil {
		s.Fatalf("the advice for %s is %q", reason, result.Findings[i].Advice)
	}
	return match[1]
}

// followOnNode runs the command in an advice. The test is root there, and the node has no sudo.
func (s *scenario) followOnNode(result *report.Report, pod string, reason actuals.Reason) string {
	s.Helper()
	return s.sh(`sudo() { "$@"; }; ` + s.advised(result, pod, reason, "`(.*)`"))
}

func (s *scenario) followWithKubectl(result *report.Report, pod string, reason actuals.Reason) {
	s.Helper()
	s.userWith(cluster.Kubeconfig()).expect(0, "", strings.Fields(s.advised(result, pod, reason, "`kubectl (.*)`"))...)
}

// leak leaves a process in a cgroup of a pod, as a run that the runtime has lost would.
func (s *scenario) leak(podCgroup, id string) {
	s.Helper()
	leaked := podCgroup + "/cri-containerd-" + id + ".scope"
	s.sh(fmt.Sprintf("mkdir %s && (setsid sh -c 'echo $$ >%[1]s/cgroup.procs; exec sleep 900' >/dev/null 2>&1 </dev/null &)", leaked))
}

func TestAdviceWorksWhenFollowed(t *testing.T) {
	ownKernel(t)
	s := begin(t)
	s.start(fixture.Pod("too-small", usual, fixture.Args("-hold-mib=58")), fixture.Pod("edited", usual), fixture.Pod("restarted", usual))
	firstRun := s.containerID("restarted")
	s.sh("crictl stop " + firstRun)
	s.awaitRestart("restarted")
	restarted, _ := s.cgroups("restarted")
	s.leak(restarted, firstRun)

	// The agent can call a value changed only if it has seen it right.
	s.awaitChecked("edited")
	pod, container := s.cgroups("edited")
	s.resize("too-small", "50m/500m 32Mi/40Mi")
	s.write(container, "memory.max", "96M")
	s.leak(pod, strings.Repeat("ab", 32))
	s.awaitReason("too-small", actuals.Warning, actuals.ResizeFailed)
	s.awaitReason("edited", actuals.Critical, actuals.KernelMismatch)
	result := s.verify()
	assertCauses(t, result, "too-small ResizeFailed UsageAboveLimit", "edited KernelMismatch memory.limit ChangedFromOutside",
		"edited Leaked Undetermined", "restarted Leaked RunOutlivedItsExit")

	s.resize("too-small", fixture.Size("50m/500m 32Mi/"+s.advised(result, "too-small", actuals.ResizeFailed, `at least (\w+) for container app`)))
	s.awaitSettled("too-small")
	s.sh("kill " + s.followOnNode(result, "edited", actuals.Leaked))
	s.followOnNode(result, "restarted", actuals.Leaked)
	s.hurryAnnotation("no leak", func(published *actuals.Actuals) bool { return published.Counts[actuals.Leaked] == 0 })
	s.followWithKubectl(result, "edited", actuals.KernelMismatch)
	s.assertHealthy()
}

func TestAdviceEndsACrashLoop(t *testing.T) {
	if isOldKubelet() {
		t.Skip("this kubelet mishandles the resize of a container that is down, so the advice has no command")
	}
	s := begin(t)
	const tooSmall fixture.Size = "50m/1 32Mi/56Mi"
	holding := fixture.Args("-hold-mib=58")
	viewer := s.viewer()
	for _, pod := range []*corev1.Pod{
		fixture.Pod("hungry", tooSmall, holding),
		fixture.Pod("hungry-pod", "", holding, func(spec *corev1.PodSpec) { spec.Resources = new(tooSmall.Requirements()) }),
	} {
		s.create(pod)
		killed := viewer.awaitKill(pod.Name, time.Time{})
		s.followWithKubectl(&report.Report{Findings: []report.Finding{killed}}, pod.Name, actuals.OutOfMemory)
		s.awaitChecked(pod.Name)
	}
	// The way back would kill it again.
	s.awaitText("the pod to have its memory", fmt.Sprintf("cat /sys/fs/cgroup%s/memory.current | awk '$1 > %d {print \"full\"}'", s.awaitChecked("hungry-pod").Cgroup.Path, 58<<20), "full")
	s.userWith(cluster.Kubeconfig()).expect(1, "CouldKill.* Nothing was changed", "actuary", "resize", "hungry-pod", "--pod-level", "--limits=memory=56Mi", "--force")
	s.assertHealthy()
	s.assertNoAlarm()
}

func TestAdviceEndsAnOrphan(t *testing.T) {
	s := begin(t)
	s.start(fixture.Pod("forgotten", usual))
	s.awaitChecked("forgotten")
	s.sh("systemctl stop kubelet")
	defer s.sh("systemctl start kubelet")
	s.must(pods().Delete(s.ctx, "forgotten", *metav1.NewDeleteOptions(0)))
	s.awaitState(actuals.Drift)
	s.followOnNode(s.verify(), "forgotten", actuals.Orphan)
	s.awaitRecovery()
}
