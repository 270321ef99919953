package observe

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kube-actuary/actuary/agent/observation"
)

func TestTheRuntimeIsAskedOnlyAboutWhatMayHaveChanged(t *testing.T) {
	n := newNode(t, "a", "b")
	first := n.observe()
	n.expectCalls("at first", "list all", "inspect a", "inspect b")

	n.observe()
	n.expectCalls("with no change")

	n.editPod("a", func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"tier": "web"}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}}
	})
	if layersOf(n.observe(), "a").Object.Labels["tier"] != "web" {
		t.Error("the new label was not seen")
	}
	n.expectCalls("after a change of labels and conditions")

	n.editPod("a", func(pod *corev1.Pod) { pod.Generation++ })
	n.observe()
	n.expectCalls("after a change of the spec", "list a", "inspect a")

	n.setMemory("a", 2)
	latest := n.observe()
	n.expectRecord(latest, "a", 2, false)
	n.expectCalls("after a change of the cgroup", "list a", "inspect a")
	if layersOf(latest, "b") != layersOf(first, "b") {
		t.Error("a pod that has not changed has new layers, and so is judged again")
	}

	n.observer.Observe(t.Context(), Request{Reread: []*observation.PodLayers{layersOf(latest, "b")}})
	n.expectCalls("to confirm a finding", "list b", "inspect b")

	n.changes.PodChanged("")
	n.observe()
	n.expectCalls("in a full reading", "list all")
}

func TestOneListServesManyChangedPodsAndLeavesTheOthersAlone(t *testing.T) {
	n := newNode(t, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l")
	first := n.forgetCalls()
	for _, uid := range []string{"a", "b", "c", "d"} {
		n.setMemory(uid, 2)
	}
	latest := n.observe()
	n.expectCalls("after four changes", "list all", "inspect a", "inspect b", "inspect c", "inspect d")
	n.expectRecord(latest, "d", 2, false)
	if layersOf(latest, "e") != layersOf(first, "e") {
		t.Error("a pod that was only listed again has new layers")
	}
}

func TestARecordExpiresUnlessItsContainerHasExited(t *testing.T) {
	n := newNode(t, "running", "ending")
	n.forgetCalls()
	n.server.edit(func() { n.server.containers["ending"] = fakeContainer{runtimeapi.ContainerState_CONTAINER_EXITED, 1} })
	n.changes.PodChanged("")
	n.observe()
	n.expectCalls("after a change of state", "list all", "inspect ending")

	n.server.setMemory("running", 2)
	n.letTimePass(maxRecordAge)
	n.changes.PodChanged("")
	n.expectRecord(n.observe(), "running", 2, false)
	n.expectCalls("when the records are old", "list all", "inspect running")
}

func TestAFullReadingLeavesAFinishedPodAlone(t *testing.T) {
	n := newNode(t, "running", "finished")
	n.must(os.RemoveAll(filepath.Join(n.cgroups, "kubepods/podfinished")))
	first := n.observe()
	n.changes.PodChanged("")
	second := n.observe()
	if layersOf(second, "finished") != layersOf(first, "finished") || layersOf(second, "running") == layersOf(first, "running") {
		t.Error("only the pod that has a cgroup should have new layers")
	}
}

func TestAPodThatHasGoneIsForgotten(t *testing.T) {
	n := newNode(t, "a", "b")
	n.observe()
	delete(n.objects, "a")
	n.server.edit(func() { delete(n.server.containers, "a") })
	n.must(os.RemoveAll(filepath.Join(n.cgroups, "kubepods/poda")))
	n.changes.PodChanged("a")
	if pods := n.observe().Pods; len(pods) != 1 || len(n.runtime.pods) != 1 {
		t.Errorf("%d pods are observed, and the runtime's cache has %d", len(pods), len(n.runtime.pods))
	}
}

func TestAnOutageOfTheAPICostsTheRuntimeLittle(t *testing.T) {
	n := newNode(t, "a", "b", "c")
	suspect := layersOf(n.forgetCalls(), "c")

	n.apiErr = errors.New("too many requests")
	n.observe()
	n.expectCalls("when the outage starts", "list all")

	n.setMemory("a", 2)
	n.editPod("b", func(pod *corev1.Pod) { pod.Generation++ })
	during := n.observer.Observe(t.Context(), Request{Reread: []*observation.PodLayers{suspect}, RereadNode: true})
	n.expectCalls("during the outage", "list a", "inspect a")
	for _, pod := range during.Pods {
		if pod.Object != nil {
			t.Errorf("pod %s has an object from before the outage", pod.KubeletUID)
		}
	}

	n.apiErr = nil
	if layersOf(n.observe(), "b").Object.Generation != 2 {
		t.Error("a change during the outage was not seen")
	}
	n.expectCalls("after the outage", "list all", "inspect b")
}
