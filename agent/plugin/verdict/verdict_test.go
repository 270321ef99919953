package verdict

import (
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
)

const recordings = "../../testdata/recordings/"

func open(t *testing.T, file string) *snapshot.Snapshot {
	t.Helper()
	recorded, err := snapshot.Open(file, "")
	if err != nil {
		t.Fatal(err)
	}
	return recorded
}

// onNode is the verdict that the agent gives, with every layer in sight.
func onNode(recorded *snapshot.Snapshot, pod *corev1.Pod) Verdict {
	checked := track.Recorded(recorded.Observation, track.Options{})
	return Of(Evidence{Pod: pod, Reading: Reading{Report: checked}}).Verdict
}

// inPlugin is the verdict that a user with only the role view gets, before the agent has written any condition.
func inPlugin(pod *corev1.Pod, now time.Time) Verdict {
	return Of(Evidence{Pod: pod, Node: NodeStatus{Liveness: actuals.Checked}, Now: now}).Verdict
}

func TestTheNodeAndThePluginGiveTheSameVerdict(t *testing.T) {
	const noUsage = "cannot decrease memory limits: missing pod memory usage"
	const tooLow = "cannot decrease memory limits: attempting to set pod memory limit (1) below current usage (2)"
	for name, c := range map[string]struct {
		condition       corev1.PodConditionType
		reason, message string
		age             time.Duration
		state           actuals.State
		want            actuals.Reason
	}{
		"no resize":                         {state: actuals.OK},
		"retried for 3 s for lack of usage": {corev1.PodResizeInProgress, "Error", noUsage, 3 * time.Second, actuals.Resizing, actuals.ResizeInProgress},
		"retried for an hour for that":      {corev1.PodResizeInProgress, "Error", noUsage, time.Hour, actuals.Drift, actuals.ResizeFailed},
		"blocked by usage":                  {corev1.PodResizeInProgress, "Error", tooLow, time.Minute, actuals.Drift, actuals.ResizeFailed},
		"in progress for 3 s":               {corev1.PodResizeInProgress, "", "", 3 * time.Second, actuals.Resizing, actuals.ResizeInProgress},
		"in progress for an hour":           {corev1.PodResizeInProgress, "", "", time.Hour, actuals.Drift, actuals.ResizeStuck},
		"deferred":                          {corev1.PodResizePending, "Deferred", "no room", time.Hour, actuals.Resizing, actuals.ResizeDeferred},
		"infeasible":                        {corev1.PodResizePending, "Infeasible", "too big", time.Hour, actuals.Resizing, actuals.ResizeInfeasible},
	} {
		t.Run(name, func(t *testing.T) {
			recorded := open(t, recordings+"healthy-1.37-systemd-runc1.4.tar.gz")
			recorded.Observation.At = recorded.Observation.At.Add(2 * time.Hour)
			now := recorded.Observation.At
			pod := podNamed(t, recorded.Observation, "odd-numbers")
			if c.condition != "" {
				pod.Generation++
				pod.Status.ObservedGeneration++
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
					Type: c.condition, Status: corev1.ConditionTrue, Reason: c.reason, Message: c.message,
					ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now.Add(-c.age)),
				})
			}
			for place, got := range map[string]Verdict{"node": onNode(recorded, pod), "plugin": inPlugin(pod, now)} {
				if got.State != c.state || got.Reason != c.want {
					t.Errorf("the %s says %s %s, want %s %s", place, got.State, got.Reason, c.state, c.want)
				}
			}
		})
	}
}

func podNamed(t *testing.T, reading *observation.Reading, name string) *corev1.Pod {
	t.Helper()
	for _, layers := range reading.Pods {
		if layers.Object != nil && layers.Object.Name == name {
			return layers.Object
		}
	}
	t.Fatalf("the recording has no pod %s", name)
	return nil
}

func TestTheyAlsoAgreeOnEachResizeOfARealNode(t *testing.T) {
	files, _ := filepath.Glob(recordings + "*broken*.tar.gz")
	compared := 0
	for _, file := range files {
		recorded := open(t, file)
		for _, layers := range recorded.Observation.Pods {
			if layers.Object == nil {
				continue
			}
			node := onNode(recorded, layers.Object)
			plugin := inPlugin(layers.Object, recorded.Observation.At)
			if node.Reason.Class() != actuals.Resize && plugin.Reason.Class() != actuals.Resize {
				continue
			}
			compared++
			if node.State != plugin.State || node.Reason != plugin.Reason {
				t.Errorf("%s, pod %s: the node says %s %s, and the plugin %s %s", file, layers.Object.Name, node.State, node.Reason, plugin.State, plugin.Reason)
			}
		}
	}
	if compared == 0 {
		t.Error("the recordings have no unfinished resize")
	}
}

func TestBothCriticalFaultsAreShownWithTheOneThatKillsFirst(t *testing.T) {
	verdict := sumUp([]report.Finding{
		{Reason: actuals.KernelMismatch, Severity: actuals.Critical, Field: report.CPULimit, Message: "slows", Advice: "a"},
		{Reason: actuals.PodCgroupMismatch, Severity: actuals.Critical, Field: report.MemoryLimit, Message: "kills", Advice: "b"},
	}, FromAgent)
	lines := verdict.FindingLines()
	if verdict.Reason != actuals.PodCgroupMismatch || len(lines) != 2 || lines[0] != "kills" || lines[1] != "slows" {
		t.Errorf("got %+v", verdict)
	}
}
