package differential

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// podsPerNode is kubelet's default for the most pods.
const podsPerNode = 110

// TestPodCgroups checks that the cgroup which kubelet gives a pod raises no alarm, and that each of its files does
// when it is a little off.
func TestPodCgroups(t *testing.T) {
	for _, release := range releases() {
		t.Run(release.String(), func(t *testing.T) {
			j := &judge{T: t}
			pods := release.pods(t)
			for count := 0; pods.More(); count++ {
				n := node{release: release, systemd: count%2 == 0, memoryQoS: count%4 >= 2}
				for len(n.pods) < podsPerNode && pods.More() {
					var pod generatedPod
					must(t, pods.Decode(&pod))
					n.pods = append(n.pods, pod)
				}
				j.checkRight(n)
				j.checkWrong(n)
			}
			t.Logf("%d pods, of which kubelet takes %d for BestEffort though they ask for CPU; %d wrong files; %d wrong verdicts",
				j.pods, j.misclassed, j.wrongFiles, j.wrongVerdicts)
			if j.pods == 0 {
				t.Error("there are no pods")
			}
		})
	}
}

// judge compares Actuary's verdicts with the right ones, and counts.
type judge struct {
	*testing.T
	pods, misclassed, wrongFiles, wrongVerdicts int
}

func (j *judge) object(n node, pod generatedPod, complaint string) {
	j.Helper()
	const shown = 5
	if j.wrongVerdicts++; j.wrongVerdicts <= shown {
		j.Errorf("%s: %s\n%s", n, complaint, asJSON(pod))
	}
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// checkRight gives each pod the cgroup that kubelet does.
func (j *judge) checkRight(n node) {
	result := n.check(j.T, func(i int) cgroup { return n.pods[i].cgroup(n.memoryQoS) })
	findings := findingsByPod(result)
	sawAll := result.Coverage.Checked == result.Coverage.Running && len(result.Pods) == len(n.pods)
	if !sawAll || slices.ContainsFunc(findings[""], isAlarm) {
		j.Fatalf("%s: %d pods, coverage %+v, and of the node %s", n, len(result.Pods), result.Coverage, asJSON(findings[""]))
	}
	for i, pod := range n.pods {
		j.pods++
		found := findings[podName(i)]
		if lost := pod.lostRequest(); lost > 0 {
			j.misclassed++
			if weightOf(sharesOf(lost)) > 1 && !hasPodAlarm(found, report.CPURequest) {
				j.object(n, pod, "no alarm for a pod that asks for CPU and has the least weight")
			}
			found = slices.DeleteFunc(found, func(f report.Finding) bool { return f.Container == "" && f.Field == report.CPURequest })
		}
		for _, finding := range found {
			if isAlarm(finding) || finding.Reason == actuals.PodCgroupMismatch || finding.Reason == actuals.Unverifiable {
				j.object(n, pod, "kubelet's own cgroup gives "+asJSON(finding))
			}
		}
	}
}

// lostRequest is for the one case in which kubelet's own cgroup deserves an alarm. From 1.34 to 1.36 a pod whose
// pod-level resources are empty or zero is BestEffort, and has the least weight whatever its containers ask for.
// It returns the most millicores that one of them asks for, and 0 for any other pod.
func (p generatedPod) lostRequest() int64 {
	var most int64
	if p.QOSClass == corev1.PodQOSBestEffort {
		for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
			most = max(most, container.Resources.Requests.Cpu().MilliValue())
		}
	}
	return most
}

// nudge is the least change to a file that must be found. One that is within a hundredth of the right value is only info.
type nudge struct {
	file  file
	field report.Field
	step  int64
	// least is the lowest value that the kernel takes.
	least int64
}

// nudges returns those for a pod whose right cgroup is given.
func (p generatedPod) nudges(right cgroup) []nudge {
	all := []nudge{
		{file: cpuMax, field: report.CPULimit, step: 10 * periodMicros / 1000, least: minQuotaMicros},
		{file: memoryMax, field: report.MemoryLimit, step: pageBytes, least: pageBytes},
		{file: memoryHigh, field: report.MemoryHigh, step: pageBytes, least: pageBytes},
		{file: hugetlbMax, field: report.Field(hugePages), step: hugePageBytes},
	}
	// A higher weight could be the very one that a pod has lost.
	if p.lostRequest() == 0 {
		// After a downsize kubelet can rightly leave a weight one too high.
		all = append(all, nudge{file: cpuWeight, field: report.CPURequest, step: 2, least: 1})
	}
	for _, protection := range []file{memoryMin, memoryLow} {
		if right[protection] > 0 {
			all = append(all, nudge{file: protection, field: report.MemoryRequest, step: pageBytes, least: pageBytes})
		}
	}
	return all
}

// apply returns a wrong value for a right one. It raises it if told to, or if it cannot be lowered.
func (n nudge) apply(right int64, raise bool) int64 {
	const maxWeight = 10_000
	switch {
	case right == noLimit && n.file == memoryHigh:
		// One at or above memory.max throttles nothing, and is no fault.
		return n.least
	case right == noLimit:
		// No pod has this many steps, so no rule of any release gives it.
		return n.step << 28
	case n.file == cpuWeight && right+n.step > maxWeight:
		return right - n.step
	case raise || right-n.step < n.least:
		return right + n.step
	default:
		return right - n.step
	}
}

// checkWrong raises the files of every other pod's cgroup, and lowers those of the rest.
func (j *judge) checkWrong(n node) {
	wrong := make([]cgroup, len(n.pods))
	nudges := make([][]nudge, len(n.pods))
	for i, pod := range n.pods {
		wrong[i] = pod.cgroup(n.memoryQoS)
		nudges[i] = pod.nudges(wrong[i])
		for _, nudge := range nudges[i] {
			wrong[i][nudge.file] = nudge.apply(wrong[i][nudge.file], i%2 == 0)
		}
	}
	findings := findingsByPod(n.check(j.T, func(i int) cgroup { return wrong[i] }))
	for i, pod := range n.pods {
		for _, nudge := range nudges[i] {
			j.wrongFiles++
			if !slices.ContainsFunc(findings[podName(i)], isPodMismatch(nudge.field)) {
				j.object(n, pod, fmt.Sprintf("no mismatch for %s of %d, among %s", nudge.file, wrong[i][nudge.file], asJSON(findings[podName(i)])))
			}
		}
	}
}

func findingsByPod(result *report.Report) map[string][]report.Finding {
	byPod := map[string][]report.Finding{}
	for _, finding := range result.Findings {
		byPod[finding.Pod] = append(byPod[finding.Pod], finding)
	}
	return byPod
}

func isPodMismatch(field report.Field) func(report.Finding) bool {
	return func(f report.Finding) bool { return f.Reason == actuals.PodCgroupMismatch && f.Field == field }
}

func hasPodAlarm(findings []report.Finding, field report.Field) bool {
	return slices.ContainsFunc(findings, func(f report.Finding) bool { return isPodMismatch(field)(f) && isAlarm(f) })
}

func isAlarm(finding report.Finding) bool { return finding.Severity.Exceeds(actuals.Info) }
