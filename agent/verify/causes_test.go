package verify_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// restartAtAllocation has web's container restarted since a resize, at the size in its spec.
func (n *node) restartAtAllocation(kubeletVersion string) {
	n.Node.Status.NodeInfo.KubeletVersion = kubeletVersion
	n.status.RestartCount = 3
	n.runtime.Creation = n.runtime.Record
}

func (n *node) failDownsize(message string, usage cgroup.Usage) {
	n.ask(size{500, 800, 32 * mi, 40 * mi})
	n.admit("Error", time.Hour)
	n.pod.Status.Conditions[0].Message = message
	n.usage = map[string]cgroup.Usage{n.container.Path: usage}
}

func TestACauseIsStatedOnlyIfTheEvidenceShowsIt(t *testing.T) {
	lowPod := func(kubeletVersion string, isResized bool) func(*node) {
		return func(n *node) {
			n.restartAtAllocation(kubeletVersion)
			n.podGroup.MemoryMax = bytes(32 * mi)
			if isResized {
				n.markResized()
			}
		}
	}
	for _, c := range []struct {
		name  string
		spoil func(*node)
		cause verify.Cause
		// says and never are patterns for the advice.
		says, never string
	}{
		{"the crash-loop bug on 1.33", lowPod("v1.33.5", true), "CrashLoopResize", "Re-create", "[Rr]estart"},
		{"and on 1.36", lowPod("v1.36.2-eks-1", true), "CrashLoopResize", "Re-create", "[Rr]estart"},
		{"but not on 1.37", lowPod("v1.37.2", true), "Undetermined", "re-create", "^$"},
		{"nor for a pod that was never resized", lowPod("v1.34.3", false), "Undetermined", "re-create", "^$"},
		{"a restart in mid-downsize", func(n *node) {
			n.restartAtAllocation("v1.37.2")
			n.markResized()
			n.podGroup.MemoryMax = bytes(256 * mi)
		}, "RestartInMidResize", "does not help", "^$"},
		{"tmpfs blocks a downsize", func(n *node) {
			n.failDownsize("below current usage", cgroup.Usage{Memory: 61 * mi, SharedMemory: 60 * mi})
		},
			"SharedMemoryAboveLimit", "Delete files", "or restart"},
		{"the heap does", func(n *node) { n.failDownsize("below current usage", cgroup.Usage{Memory: 61 * mi, SharedMemory: mi}) },
			"UsageAboveLimit", "above 61Mi", "[Rr]estart"},
		{"the cache does", func(n *node) {
			n.failDownsize("below current usage", cgroup.Usage{Memory: 61 * mi, FileCache: 50 * mi})
		},
			"UsageAboveLimit", "memory.reclaim", "[Rr]estart"},
		{"kubelet lacks the usage", func(n *node) { n.failDownsize(`unable to read memory usage for pod "web"`, cgroup.Usage{}) }, "UsageNotMeasured", "retry", "^$"},
		{"another error", func(n *node) { n.failDownsize("cannot write the cgroup", cgroup.Usage{}) }, "Undetermined", "what the message names", "^$"},
		{"a value that reassert can repair", func(n *node) {
			n.Runtime = cri.Version{Name: "containerd", Version: "2.4.2"}
			n.container.MemoryMax = bytes(64 * mi)
		}, "Undetermined", "`actuary reassert test/web --yes`", "^$"},
		{"one that it cannot", func(n *node) { n.container.MemoryMax = bytes(64 * mi) }, "Undetermined", "next restart", "reassert"},
		{"an NRI plugin's edit", func(n *node) {
			n.runtime.Spec = &cri.Resources{Shares: 512, Quota: 80_000, Period: 100_000, MemoryLimit: 64 * mi}
			n.container.MemoryMax = bytes(64 * mi)
		}, "ChangedAtEveryStart", "straight back", "reassert"},
		{"a static pod", func(n *node) { n.orphan(); n.sandbox.Source = "file" }, "StaticPodWithoutMirror", "Do not stop it", "stopp"},
		{"a force-deleted one", (*node).orphan, "PodDeleted", "crictl stopp", "^$"},
		{"one that may be either", func(n *node) { n.orphan(); n.sandbox.Source = "" }, "Undetermined", "Stop nothing", "stopp"},
	} {
		n := newNode(usualMachine(), webSize)
		c.spoil(n)
		got := n.judge().Findings[0].Diagnosis
		if got.Cause != c.cause || !regexp.MustCompile(c.says).MatchString(got.Advice) || regexp.MustCompile(c.never).MatchString(got.Advice) {
			t.Errorf("%s: got %+v, want %s", c.name, got, c.cause)
		}
	}
}

func TestNotes(t *testing.T) {
	for want, spoil := range map[string]func(*node){
		"": (*node).markResized,
		"started with a memory limit of 64Mi, and was resized without a restart": func(n *node) {
			n.markResized()
			n.runtime.Creation = &cri.Resources{Quota: 80_000, Period: 100_000, MemoryLimit: 64 * mi}
		},
		"take 120Mi of the pod's 128Mi": func(n *node) {
			n.goDown("OOMKilled")
			n.usage = map[string]cgroup.Usage{n.podGroup.Path: {SharedMemory: 120 * mi}}
		},
	} {
		n := newNode(usualMachine(), webSize)
		spoil(n)
		assertVerdict(t, n.verify(), actuals.OK)
		if got := strings.Join(n.judge().Pod("uid-web").Notes, " "); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVPAIsMentionedOnlyForItsOwnPods(t *testing.T) {
	n := newNode(usualMachine(), webSize)
	addCondition(n.pod, corev1.PodResizePending, "Deferred", time.Minute)
	if got := n.verify().Findings[0].Resize; got.VPAManaged {
		t.Errorf("with no mark, got %+v", got)
	}
	// VPA's clock has run since the pod's first resize.
	n.pod.Annotations = map[string]string{"vpaObservedContainers": ""}
	n.pod.Generation = 3
	n.pod.Status.ObservedGeneration = 3
	if got := n.verify().Findings[0].Resize; !got.VPAManaged || got.VPAEvictsAt != now.Add(-time.Minute) {
		t.Errorf("for a second resize, got %+v", got)
	}
}

func TestTheOwnerIsTheDeploymentWhereThePodShowsOne(t *testing.T) {
	for hash, want := range map[string]report.Owner{"5d8f": {Kind: "Deployment", Name: "web"}, "": {Kind: "ReplicaSet", Name: "web-5d8f"}} {
		n := newNode(usualMachine(), webSize)
		n.pod.Labels = map[string]string{"pod-template-hash": hash}
		n.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-5d8f", Controller: new(true)}}
		if got := n.judge().Pod("uid-web").Owner; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
