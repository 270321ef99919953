package verify_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cri"
)

// This file crosses resizes with a pod's life.

// stop ends the run of a container, or takes it back to before its first. It reports whether kubelet will start it again.
func (r *reading) stop(t *rapid.T, p *pod, c *container) (willStart bool) {
	object := r.objects[0]
	spec := &object.Spec.Containers[slices.IndexFunc(object.Spec.Containers, func(spec corev1.Container) bool { return spec.Name == c.name })]
	status := &object.Status.ContainerStatuses[slices.IndexFunc(object.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == c.name })]
	delete(r.Cgroups.Pods[p.uid()].Containers, p.id(c))
	known := &r.containers[slices.IndexFunc(r.containers, func(known cri.Container) bool { return known.ID == p.id(c) })]
	known.State = cri.Exited
	status.Resources = c.spec.requirements()
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 42}}
	switch rapid.SampledFrom([]string{"not started", "restarting", "by the pod's policy", "by its own", "by its rules"}).Draw(t, "life") {
	case "not started":
		*status = corev1.ContainerStatus{Name: c.name}
		known.Record = nil
		return true
	case "restarting":
		return true
	case "by the pod's policy":
		object.Spec.RestartPolicy = corev1.RestartPolicyNever
	case "by its own":
		spec.RestartPolicy = new(corev1.ContainerRestartPolicyNever)
	default:
		code := rapid.Int32Range(41, 42).Draw(t, "code")
		spec.RestartPolicy = new(corev1.ContainerRestartPolicyNever)
		spec.RestartPolicyRules = []corev1.ContainerRestartRule{{
			Action: corev1.ContainerRestartRuleActionRestart, ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: "In", Values: []int32{code}},
		}}
		return code == 42
	}
	return false
}

// drawUnapplied returns a pod whose last container does not run, and has been resized since. kubelet writes nothing for that.
func drawUnapplied(t *rapid.T) (p *pod, r *reading, willStart bool) {
	m := drawMachine(t)
	m.staticCPU = false
	p = drawPod(t, m, "p")
	c := p.containers[len(p.containers)-1]
	c.spec = drawSize(t, c.spec, p.isGuaranteed())
	p.generation++
	p.observed++
	p.admit()
	r = m.observe(p)
	return p, r, r.stop(t, p, c)
}

func TestASizeThatKubeletHasNotHadToApplyIsNoFault(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, r, willStart := drawUnapplied(t)
		result := r.judge()
		if found := wrongValues(result.Report()); len(found) > 0 {
			t.Fatalf("found %q", found)
		}
		if isEnforced := result.Pods[0].Enforced; isEnforced == willStart {
			t.Fatalf("enforced is %t for a container of which %t says whether it will start", isEnforced, willStart)
		}
	})
}

func TestWhatRunsMeanwhileMustStillHaveRoom(t *testing.T) {
	tried := 0
	rapid.Check(t, func(t *rapid.T) {
		p, r, _ := drawUnapplied(t)
		first := p.containers[0]
		if len(p.containers) == 1 || first.kind == report.Init || first.spec.memoryLimit == 0 {
			return
		}
		tried++
		r.Cgroups.Pods[p.uid()].MemoryMax = bytes(2 * mi)
		if found := wrongValues(r.verify()); len(found) != 1 || !strings.HasPrefix(found[0], "critical PodCgroupMismatch p memory.limit") {
			t.Fatalf("found %q", found)
		}
	})
	if tried == 0 {
		t.Error("no pod had a container that runs")
	}
}

func TestLessEvidenceNeverMakesAMismatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, _, _, r := drawConfiguredNode(t)
		n := &node{reading: r}
		if oneIn(t, 2, "CRI-O") {
			r.Runtime.Name = "cri-o"
			for _, object := range r.objects {
				for i := range object.Status.ContainerStatuses {
					status := &object.Status.ContainerStatuses[i]
					status.ContainerID = strings.Replace(status.ContainerID, "test", "cri-o", 1)
				}
			}
		}
		layers := []actuals.Layer{actuals.LayerAPI, actuals.LayerNode, actuals.LayerRuntime, actuals.LayerKernel}
		for _, layer := range rapid.SliceOfN(rapid.SampledFrom(layers), 0, 2).Draw(t, "lost") {
			n.lose(layer)
		}
		if result := r.verify(); result.State == actuals.Drift {
			t.Fatalf("found %q", wrongValues(result))
		}
	})
}
