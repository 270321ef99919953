package plan

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// pair is a held node whose pod comes back with 6 CPUs, and a node with 7 CPUs free.
type pair struct {
	*world
	held, other   *testNode
	web, resident *corev1.Pod
}

func newPair(t *testing.T) pair {
	w := newWorld(t)
	p := pair{world: w, held: w.node("held"), other: w.node("other")}
	p.web = w.shrunk(p.held, 6000)
	p.resident = w.pod(p.other, 1000)
	return p
}

func repel(pod *corev1.Pod, app string) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
	}}}}
}

func requireHost(pod *corev1.Pod, host string) {
	term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{host}}}}
	required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
}

func undisrupted(pod *corev1.Pod, value string) {
	pod.Annotations = map[string]string{actuals.KarpenterHoldKey: value}
	pod.Status.StartTime = &metav1.Time{Time: start.Add(-time.Hour)}
}

func underClusterAutoscaler(p pair) {
	p.held.figures.Hold.Against = []actuals.Autoscaler{actuals.Karpenter, actuals.ClusterAutoscaler}
}

func (w *world) budget(namespace, app string, allowed int32) {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	budget.Status.DisruptionsAllowed = allowed
	w.budgets = append(w.budgets, BudgetOf(budget))
}

func TestANodeIsReleasedOnlyIfItsPodsFit(t *testing.T) {
	const released Why = ""
	const gpu = "example.com/gpu"
	taint := func(p pair, effect corev1.TaintEffect) {
		p.other.Spec.Taints = []corev1.Taint{{Key: "a", Effect: effect}}
	}
	gpus := func(p pair, count string) {
		p.other.Status.Allocatable[gpu] = resource.MustParse(count)
		p.web.Spec.Containers[0].Resources.Requests[gpu] = resource.MustParse("1")
		p.resident.Spec.Containers[0].Resources.Requests[gpu] = resource.MustParse("1")
	}
	for name, c := range map[string]struct {
		want Why
		edit func(pair)
	}{
		"room to spare":          {released, func(pair) {}},
		"exactly enough CPU":     {released, func(p pair) { p.pod(p.other, 1000) }},
		"one millicore short":    {NoRoom, func(p pair) { p.pod(p.other, 1001) }},
		"room for one of two":    {NoRoom, func(p pair) { p.shrunk(p.held, 2000) }},
		"an unshrunk pod too":    {NoRoom, func(p pair) { p.pod(p.held, 2000) }},
		"a DaemonSet pod too":    {released, func(p pair) { p.pod(p.held, 2000).OwnerReferences[0].Kind = "DaemonSet" }},
		"no memory":              {NoRoom, func(p pair) { p.held.figures.Pods[0].Replacement.Memory = 15*gi + 1 }},
		"no pod slot":            {NoRoom, func(p pair) { p.other.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1") }},
		"a free GPU":             {released, func(p pair) { gpus(p, "2") }},
		"no free GPU":            {NoRoom, func(p pair) { gpus(p, "1") }},
		"uncounted on the other": {NoRoom, func(p pair) { p.other.figures.Totals.Corrected.CPU = 1001 }},
		"a waiting pod":          {NoRoom, func(p pair) { p.pod(nil, 2000) }},
		"a hopeless waiting pod": {released, func(p pair) { p.pod(nil, 64000) }},

		"the other is empty":     {NoRoom, func(p pair) { p.resident.OwnerReferences[0].Kind = "DaemonSet" }},
		"the other is cordoned":  {NoRoom, func(p pair) { p.other.Spec.Unschedulable = true }},
		"the other is not ready": {NoRoom, func(p pair) { p.other.Status.Conditions = nil }},
		"the other is stale":     {NoRoom, func(p pair) { p.other.figures.ValidUntil = start }},
		"a taint":                {NoRoom, func(p pair) { taint(p, corev1.TaintEffectNoSchedule) }},
		"a soft taint":           {released, func(p pair) { taint(p, corev1.TaintEffectPreferNoSchedule) }},
		"a tolerated taint": {released, func(p pair) {
			taint(p, corev1.TaintEffectNoExecute)
			p.web.Spec.Tolerations = []corev1.Toleration{{Key: "a", Operator: corev1.TolerationOpExists}}
		}},
		"a selector that matches":        {released, func(p pair) { p.web.Spec.NodeSelector = p.other.Labels }},
		"a selector that does not":       {NoRoom, func(p pair) { p.web.Spec.NodeSelector = p.held.Labels }},
		"an affinity that matches":       {released, func(p pair) { requireHost(p.web, "other") }},
		"an affinity that does not":      {NoRoom, func(p pair) { requireHost(p.web, "held") }},
		"a resident that repels it":      {NoRoom, func(p pair) { repel(p.resident, "web") }},
		"a resident that repels another": {released, func(p pair) { repel(p.resident, "db") }},
		"a resident of another namespace": {released, func(p pair) {
			repel(p.resident, "web")
			p.resident.Namespace = "batch"
		}},

		"a resident that would repel it": {NoRoom, func(p pair) {
			repel(p.resident, "web")
			repel(p.web, "web")
		}},
		"the largest last has no room": {NoRoom, func(p pair) {
			p.pod(p.held, 2000)
			p.pod(p.node("third"), 5000)
		}},

		"a budget with no room":  {Blocked, func(p pair) { p.budget("shop", "web", 0) }},
		"a budget with room":     {released, func(p pair) { p.budget("shop", "web", 1) }},
		"another app's budget":   {released, func(p pair) { p.budget("shop", "db", 0) }},
		"another team's budget":  {released, func(p pair) { p.budget("batch", "web", 0) }},
		"do not disrupt":         {Blocked, func(p pair) { undisrupted(p.web, "true") }},
		"not for another minute": {Blocked, func(p pair) { undisrupted(p.web, "61m") }},
		"not until a minute ago": {released, func(p pair) { undisrupted(p.web, "59m") }},
		"the agent's own hold": {released, func(p pair) {
			agent := p.pod(p.held, 0)
			agent.Labels = map[string]string{"app.kubernetes.io/name": "actuary"}
			undisrupted(agent, "2h")
		}},
		"someone else's hold": {Blocked, func(p pair) { p.held.Annotations[actuals.AutoscalerHoldKey] = "true" }},
		"not safe to evict": {Blocked, func(p pair) {
			underClusterAutoscaler(p)
			p.web.Annotations = map[string]string{SafeToEvictKey: "false"}
		}},
		"half used": {AboveThreshold, func(p pair) {
			underClusterAutoscaler(p)
			p.pod(p.held, 3750).OwnerReferences[0].Kind = "DaemonSet"
		}},
		"less than half used": {released, func(p pair) {
			underClusterAutoscaler(p)
			p.pod(p.held, 3749).OwnerReferences[0].Kind = "DaemonSet"
		}},
		"half used, and Karpenter's": {released, func(p pair) {
			underClusterAutoscaler(p)
			p.held.Labels[karpenterPoolLabel] = "default"
			p.pod(p.held, 3750).OwnerReferences[0].Kind = "DaemonSet"
		}},

		"expired figures":    {Stale, func(p pair) { p.held.figures.ValidUntil = start }},
		"unreadable cgroups": {Stale, func(p pair) { p.held.figures.Unreadable = []actuals.Layer{actuals.LayerKernel} }},
		"a later resize":     {Stale, func(p pair) { p.web.Generation++ }},
		"an unknown size":    {Incomplete, func(p pair) { p.held.figures.ReplacementUnknown = 1 }},
		"an omitted pod":     {Incomplete, func(p pair) { p.held.figures.Omitted = 1 }},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			c.edit(p)
			if c.want == released {
				p.expect(0, "ReleaseGranted held")
			} else {
				p.expect(0)
				p.expectKept("held", c.want, "")
			}
		})
	}
}

func TestAPodWithAConstraintNeedsRoomTwiceOver(t *testing.T) {
	for name, constrain := range map[string]func(*corev1.Pod){
		"an anti-affinity":  func(pod *corev1.Pod) { repel(pod, "db") },
		"a host port":       func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} },
		"another scheduler": func(pod *corev1.Pod) { pod.Spec.SchedulerName = "volcano" },
		"a resource claim":  func(pod *corev1.Pod) { pod.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1) },
		"a strict spread": func(pod *corev1.Pod) {
			pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule}}
		},
		"a volume claim": func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			constrain(p.web)
			p.expect(0)
			p.expectKept("held", NoRoom, "")
			p.pod(p.node("third"), 1000)
			p.expect(time.Second, "ReleaseGranted held")
		})
	}
}

func TestAPodDoesNotKeepItsOwnReplacementOutOfItsZone(t *testing.T) {
	p := newPair(t)
	p.pod(p.node("third"), 1000)
	for _, n := range p.nodes {
		n.Labels[corev1.LabelTopologyZone] = "a"
	}
	repel(p.web, "web")
	p.web.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = corev1.LabelTopologyZone
	p.expect(0, "ReleaseGranted held")
}

func TestSeveralNodesAreReleasedOnSeparateRoom(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "b", "c"} {
		n := w.node(name)
		w.shrunk(n, 3000)
		w.pod(n, 7000).OwnerReferences[0].Kind = "DaemonSet"
	}
	w.pod(w.node("x"), 1000)
	w.pod(w.node("y"), 1000)
	w.expect(0, "ReleaseGranted a", "ReleaseGranted b")
	w.expect(time.Second)
	w.expectKept("c", NoRoom, "")
	w.pod(w.node("z"), 1000)
	w.expect(time.Second, "ReleaseGranted c")
}

func TestASmallResizeWithdrawsNoGrant(t *testing.T) {
	p := newPair(t)
	p.expect(0, "ReleaseGranted held")
	for _, pod := range p.pods {
		pod.Generation++
		pod.Spec.Containers[0].Resources.Requests = amounts(1100, gi)
	}
	p.expect(time.Second)
}

func TestEachExpiryDoublesTheRest(t *testing.T) {
	p := newPair(t)
	p.expect(0, "ReleaseGranted held")
	for _, rest := range []time.Duration{15, 30, 60, 120, 240, 480, 480} {
		p.held.figures.ValidUntil = p.now.Add(24 * time.Hour)
		p.other.figures.ValidUntil = p.held.figures.ValidUntil
		p.expect(15*time.Minute, "ReleaseExpired held")
		p.expect(rest*time.Minute - time.Second)
		p.expect(time.Second, "ReleaseGranted held")
	}
}

func TestANodeThatAReleaseAddedGetsNoGrant(t *testing.T) {
	p := newPair(t)
	p.expect(0, "ReleaseGranted held")
	p.expect(time.Minute)
	p.nodes = p.nodes[1:]
	added := p.node("added")
	unrelated := p.node("unrelated")
	added.CreationTimestamp.Time = p.now
	unrelated.CreationTimestamp.Time = p.now
	p.pod(added, 6000)
	p.pod(unrelated, 1000).OwnerReferences[0].Name = "db"
	p.expect(time.Minute, "ReleaseAddedNode added")

	// The mark outlasts the controller.
	p.planner = New(usualConfig(), nil)
	p.shrunk(added, 1000)
	p.expect(time.Hour)
	p.expectKept("added", Added, "")
	for _, n := range p.nodes {
		n.figures.ValidUntil = start.Add(48 * time.Hour)
	}
	p.expect(23*time.Hour, "ReleaseGranted added")
}

func TestNoMoreThanMaxGrantsAreUnderWay(t *testing.T) {
	w := newWorld(t)
	w.planner.config.MaxGrants = 1
	a := w.node("a")
	b := w.node("b")
	c := w.node("c")
	for _, n := range []*testNode{a, a, b, c, c} {
		w.shrunk(n, 2000)
	}
	w.expect(0, "ReleaseGranted b")
	w.expect(time.Minute)
	w.expectKept("a", Waiting, "")

	// While it is drained its pods take the room, and that withdraws nothing.
	b.Spec.Taints = []corev1.Taint{{Key: karpenterTaint, Effect: corev1.TaintEffectNoSchedule}}
	b.figures.Hold = nil
	busy := []*corev1.Pod{w.pod(a, 7000), w.pod(c, 7000)}
	w.expect(time.Minute)
	for _, pod := range busy {
		pod.Spec.Containers[0].Resources.Requests = amounts(250, gi)
	}
	w.expect(time.Minute)
	w.nodes = []*testNode{a, c}
	w.expect(time.Minute, "ReleaseGranted a")
}

func TestAGrantThatIsNotUsedExpiresAndEveryNodeGetsATurn(t *testing.T) {
	w := newWorld(t)
	w.planner.config.MaxGrants = 1
	for _, name := range []string{"a", "b", "c"} {
		w.shrunk(w.node(name), 2000)
	}
	for _, name := range []string{"a", "b", "c", "a"} {
		w.expect(time.Second, "ReleaseGranted "+name)
		w.expect(15*time.Minute - time.Second)
		w.expect(time.Second, "ReleaseExpired "+name)
	}
}

func TestAGrantIsWithdrawnIfTheRoomGoes(t *testing.T) {
	p := newPair(t)
	p.expect(0, "ReleaseGranted held")
	newcomer := p.pod(p.other, 2000)
	p.expect(time.Second, "ReleaseWithdrawn held")
	newcomer.Status.Phase = corev1.PodFailed
	p.expect(time.Second)
	p.expect(time.Minute, "ReleaseGranted held")
	p.held.figures.Hold = nil
	p.expect(time.Second, "ReleaseCleared held")
}

func TestTheNextGrantWaitsUntilTheLastNodeIsHeldAgain(t *testing.T) {
	p := newPair(t)
	p.planner.config.MaxGrants = 1
	p.shrunk(p.other, 500)
	p.expect(0, "ReleaseGranted held")
	p.held.figures.Hold.Released = true
	p.expect(15*time.Minute, "ReleaseExpired held")
	p.expect(time.Second)
	p.held.figures.Hold.Released = false
	p.expect(time.Second, "ReleaseGranted other")
}

type templateFunc func(Owner) (*corev1.Pod, error)

func (f templateFunc) NextPod(owner Owner) (*corev1.Pod, error) { return f(owner) }

func TestATemplateGivesTheSizeThatTheAgentDoesNotKnow(t *testing.T) {
	p := newPair(t)
	p.held.figures.ReplacementUnknown = 1
	next := p.web.DeepCopy()
	failure := errors.New("the webhook is down")
	p.planner = New(usualConfig(), templateFunc(func(Owner) (*corev1.Pod, error) { return next, failure }))
	p.expect(0)
	p.expectKept("held", Incomplete, "the webhook is down")

	failure = nil
	next.Spec.Containers[0].Resources.Requests = amounts(7001, gi)
	p.expect(time.Second)
	p.expectKept("held", NoRoom, "7001m of CPU")
	next.Spec.Containers[0].Resources.Requests = amounts(7000, gi)
	p.expect(time.Second, "ReleaseGranted held")
}

func TestWithoutADryRunTheTemplateOrTheAgentGivesTheSize(t *testing.T) {
	const released Why = ""
	unknown := func(p pair) { clear(p.held.figures.Generations) }
	for name, c := range map[string]struct {
		template actuals.Millicores
		err      error
		edit     func(pair)
		want     Why
	}{
		"a full quota":            {7000, ErrNotAdmitted, unknown, released},
		"and a larger template":   {7001, ErrNotAdmitted, unknown, NoRoom},
		"and VPA sizes the pod":   {100, ErrNotAdmitted, func(p pair) { unknown(p); p.web.Annotations = map[string]string{vpaMark: ""} }, Incomplete},
		"another kind of owner":   {0, ErrNoTemplate, func(pair) {}, released},
		"and the agent lacks it":  {0, ErrNoTemplate, unknown, Incomplete},
		"a StatefulSet has grown": {7001, nil, func(p pair) { p.web.Generation = 1; p.web.OwnerReferences[0].Kind = "StatefulSet" }, NoRoom},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			c.edit(p)
			next := p.web.DeepCopy()
			next.Spec.Containers[0].Resources.Requests = amounts(c.template, gi)
			p.planner = New(usualConfig(), templateFunc(func(Owner) (*corev1.Pod, error) { return next, c.err }))
			if c.want == released {
				p.expect(0, "ReleaseGranted held")
			} else {
				p.expect(0)
				p.expectKept("held", c.want, "")
			}
		})
	}
}

func TestADecisionThatRunsOutOfWorkGoesOnInTheNext(t *testing.T) {
	w := newWorld(t)
	const nodes = 350
	for i := range nodes {
		w.shrunk(w.node(fmt.Sprintf("node-%03d", i)), 2000).Spec.NodeSelector = map[string]string{"nowhere": fmt.Sprint(i)}
	}
	w.pods[nodes-1].Spec.NodeSelector = nil
	w.expect(0)
	w.expectKept("node-000", NoRoom, "")
	w.expectKept("node-349", Waiting, "")
	w.expect(time.Second, "ReleaseGranted node-349")
}

func TestNoGrantIsWastedOnAPodThatCannotBeEvicted(t *testing.T) {
	const isReleased Why = ""
	daemon := func(p pair, tolerations ...corev1.Toleration) {
		pod := p.pod(p.held, 10)
		pod.OwnerReferences[0].Kind = "DaemonSet"
		pod.Labels["app"] = "logs"
		pod.Spec.Tolerations = tolerations
		p.budget("shop", "logs", 0)
	}
	underKarpenter := func(p pair) { p.held.Labels[karpenterPoolLabel] = "default" }
	for name, c := range map[string]struct {
		want Why
		edit func(pair)
	}{
		"one budget that allows it": {isReleased, func(p pair) { p.budget("shop", "web", 1) }},
		"two that allow it":         {Blocked, func(p pair) { p.budget("shop", "web", 1); p.budget("shop", "web", 1) }},
		"a DaemonSet's pod":         {Blocked, func(p pair) { underKarpenter(p); daemon(p) }},
		"one that is not drained":   {isReleased, func(p pair) { underKarpenter(p); daemon(p, corev1.Toleration{Operator: corev1.TolerationOpExists}) }},
		"one on another's node":     {isReleased, func(p pair) { daemon(p) }},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			c.edit(p)
			if c.want == isReleased {
				p.expect(0, string(GrantRelease)+" held")
				return
			}
			p.expect(0)
			p.expectKept("held", c.want, "")
		})
	}
}

func TestAPodWithAZoneSpreadNeedsRoomInItsOwnZone(t *testing.T) {
	w := newWorld(t)
	inZone := func(name, zone string) *testNode {
		n := w.node(name)
		n.Labels[corev1.LabelTopologyZone] = zone
		return n
	}
	spread := w.shrunk(inZone("held", "a"), 2000)
	spread.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule}}
	w.pod(inZone("roomy", "b"), 100)
	crowding := w.pod(inZone("near", "a"), 7000)
	w.expect(0)
	w.expectKept("held", NoRoom, "")

	crowding.Spec.Containers[0].Resources.Requests = amounts(100, gi)
	w.expect(time.Minute, string(GrantRelease)+" held")
}
