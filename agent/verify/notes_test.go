package verify_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cri"
)

func TestNotes(t *testing.T) {
	for want, spoil := range map[string]func(*node){
		"": (*node).markResized,
		"started with a memory limit of 64Mi, and was resized without a restart": func(n *node) {
			n.markResized()
			n.runtime.Creation = &cri.Resources{Quota: 80_000, Period: 100_000, MemoryLimit: 64 * mi}
		},
		"Actuary cannot see them": func(n *node) {
			n.pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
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
