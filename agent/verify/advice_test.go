package verify_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/diagnose"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/agent/verify/writers"
	"github.com/kube-actuary/actuary/cgroup"
)

func TestTheKnownWriterThatIsOfferedCoversEveryValue(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	n.container.MemoryMax = bytes(64 * mi)
	n.podGroup.CPUWeight = cgroup.Number[cgroup.Weight](500)
	finding := n.judge().Findings()[0]
	known, err := writers.Parse([]byte("- " + finding.KnownWriterEntry))
	if err != nil || strings.Contains(finding.Advice, "knownWriters") {
		t.Fatalf("%v: %+v", err, finding)
	}
	n.knownWriters = known
	if result := n.verify(); result.State != actuals.OK {
		t.Errorf("with %s it still has %q", finding.KnownWriterEntry, summary(result, actuals.Warning))
	}
}

func TestNoKnownWriterIsOfferedForABugOfKubelets(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	lowPodUnder("v1.34.3")(n)
	if finding := n.judge().Findings()[0]; finding.KnownWriterEntry != "" {
		t.Errorf("got %+v", finding)
	}
}

func TestTheCommandAfterAKillIsOneThatTheAPIServerTakes(t *testing.T) {
	const resize = "kubectl actuary resize pod/web -n test "
	atPodLevel := func(limit int64) func(*node) {
		return func(n *node) {
			n.pod.Spec.Resources = size{500, 800, 64 * mi, limit * mi}.requirements()
			n.podGroup.MemoryMax = bytes(limit * mi)
		}
	}
	for name, c := range map[string]struct {
		level report.Level
		edit  func(*node)
		want  string
	}{
		"the pod's limit":                {report.AtPod, atPodLevel(128), "`" + resize + "--pod-level --limits memory=192Mi`"},
		"a container's, well below that": {report.AtContainer, atPodLevel(512), "`" + resize + "-c c0 --limits memory=192Mi`"},
		"a container's, just below that": {report.AtContainer, atPodLevel(160), "`" + resize + "--pod-level --limits memory=240Mi && " + resize + "-c c0 --limits memory=192Mi`"},
		"the limit of a Guaranteed pod": {report.AtPod, func(n *node) {
			atPodLevel(128)(n)
			n.pod.Status.QOSClass = corev1.PodQOSGuaranteed
		}, "--pod-level --requests memory=192Mi --limits memory=192Mi`"},
		"on a node that cannot resize it": {report.AtPod, func(n *node) {
			atPodLevel(128)(n)
			n.Node.Status.NodeInfo.KubeletVersion = "v1.35.12"
		}, "spec.resources.limits.memory to 192Mi in the pod's template"},
	} {
		n := newNode(usualMachine(), webSize)
		n.Node.Status.NodeInfo.KubeletVersion = "v1.37.2"
		ranOutOfMemory(c.level, nil)(n)
		c.edit(n)
		findings := n.judge().Findings()
		if !slices.ContainsFunc(findings, func(f *report.Finding) bool { return strings.Contains(f.Advice, c.want) }) {
			t.Errorf("%s: got %+v", name, *findings[0])
		}
	}
}

func TestNoRepairIsAdvisedThatWouldBeRefused(t *testing.T) {
	for name, c := range map[string]struct {
		kubelet string
		own     size
		want    diagnose.Step
	}{
		"a container has a limit to change": {"v1.37.2", webSize, diagnose.Repair},
		"only the pod has one":              {"v1.37.2", size{}, diagnose.RecreatePod},
		"such a pod cannot be resized yet":  {"v1.35.12", webSize, diagnose.RecreatePod},
	} {
		m := usualMachine()
		r := m.observe(m.create(&pod{name: "web", level: webSize, containers: []*container{{kind: report.App, spec: c.own}}}))
		r.Node.Status.NodeInfo.KubeletVersion = c.kubelet
		r.Cgroups.Pods["uid-web"].MemoryMax = bytes(64 * mi)
		if finding := r.judge().Findings()[0]; finding.Next != string(c.want) {
			t.Errorf("%s: got %+v", name, finding)
		}
	}
}

func TestAnErrorIsAFaultOnlyOnceItHasOutlivedARetry(t *testing.T) {
	const stopped = "rpc error: code = Unknown desc = cannot update a stopped container"
	for name, c := range map[string]struct {
		sinceCondition, sinceResize time.Duration
		isDown                      bool
		want                        actuals.State
	}{
		"before the retry":               {20 * time.Second, 20 * time.Second, false, actuals.Resizing},
		"after it":                       {time.Minute, time.Minute, false, actuals.Drift},
		"in the last of several resizes": {time.Hour, 5 * time.Second, false, actuals.Resizing},
		"while the container is down":    {time.Minute, time.Minute, true, actuals.Resizing},
	} {
		n := newNode(usualMachine(), webSize)
		failsWith(stopped, cgroup.Usage{})(n)
		n.pod.Status.Conditions[0].LastTransitionTime.Time = now.Add(-c.sinceCondition)
		n.pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize", Time: new(metav1.NewTime(now.Add(-c.sinceResize)))}}
		if c.isDown {
			n.goDown("Error")
		}
		if got := n.verify().State; got != c.want {
			t.Errorf("%s: the state is %s", name, got)
		}
	}
}

func TestAPreemptionIsNoFailure(t *testing.T) {
	for name, spoil := range map[string]func(*node){
		"before a victim is chosen": deferredBeside(3500, func(*corev1.Pod) {}),
		"while it stops":            deferredBeside(3500, preempt),
		"once it has gone":          deferredBeside(100, func(*corev1.Pod) {}),
	} {
		n := newNode(usualMachine(), webSize)
		spoil(n)
		n.isLive = true
		result := n.judge()
		if result.State != actuals.Resizing || result.Severity != actuals.Info || result.Pod("uid-web").Enforcement.Status != verify.Pending {
			t.Errorf("%s: got %q", name, summary(result.Report(), actuals.Info))
		}
	}
}

func TestWhatADRAClaimMayAddIsNoFault(t *testing.T) {
	for declared, want := range map[string]actuals.State{"DRAExtraNodeAllocatableResources": actuals.OK, "Other": actuals.Drift} {
		n := newNode(usualMachine(), webSize)
		n.Node.Status.NodeInfo.KubeletVersion = "v1.38.0"
		n.Node.Status.DeclaredFeatures = []string{declared}
		n.pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}}
		n.runtime.Record.MemoryLimit = 256 * mi
		n.container.MemoryMax = bytes(256 * mi)
		n.podGroup.MemoryMax = bytes(256 * mi)
		if got := n.verify().State; got != want {
			t.Errorf("on a Node that declares %s, the state is %s", declared, got)
		}
	}
}

func TestDiagnosisChangesNothingThatWasJudged(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	failsWith(tooHigh, cgroup.Usage{Memory: 61 * mi})(n)
	judge := func() *verify.PodResult {
		facts := verify.FactsOf(&n.Reading)
		return verify.NewCheck(n.layers()[1], &facts, verify.Past{}, now).Judge(&facts)
	}
	judged := judge()
	diagnose.Entry(judged, nil)
	if findings := diagnose.Pod(judged, judged.Candidates, nil); len(findings) == 0 || !reflect.DeepEqual(judged, judge()) {
		t.Errorf("with %d findings, the verdict is now %+v", len(findings), judged)
	}
}
