package fleetmodel

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kube-actuary/actuary/agent/act/hold/grant"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
)

const (
	step = 10 * time.Second
	// settlesAfter is how long a new pod has its size of creation.
	settlesAfter = 2 * time.Minute
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// world is a cluster, with a model of its agents.
type world struct {
	testing.TB
	random    *rand.Rand
	scheduler *scheduler
	now       time.Time
	nodes     []*node
	budgets   []*plan.Budget
	made      int
	// version counts the changes to pods and nodes, so that no search is made twice on the same cluster.
	version int
}

type node struct {
	object *corev1.Node
	info   *framework.NodeInfo
	pods   []*pod
	grant  grant.Grant
	// wasAdded is the truth, which the planner is not told.
	wasAdded bool
	// kept is what the controller has of the node. It is nil after a change.
	kept *plan.Node
}

type pod struct {
	*app
	uid     types.UID
	size    actuals.Amounts
	started time.Time
	// zone is where its volume is, once it has run.
	zone string
	// scheduled is the pod as the filters see it, and kept as the controller does.
	scheduled *corev1.Pod
	kept      *plan.PodFacts
}

func newWorld(tb testing.TB, f fleet, seed uint64) *world {
	w := &world{TB: tb, random: rand.New(rand.NewPCG(seed, 0)), scheduler: newScheduler(tb), now: start.Add(-time.Hour)}
	for _, p := range f.pools {
		for zone, count := range p.perZone {
			for range count {
				w.nodes = append(w.nodes, w.newNode(p, zone))
			}
		}
	}
	var pending []*pod
	for _, a := range f.apps(w.random) {
		for range a.replicas {
			pending = append(pending, &pod{app: a})
		}
		if a.isBlocked {
			budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: a.selector()}}
			w.budgets = append(w.budgets, plan.BudgetOf(budget))
		}
	}
	w.replace(pending)
	w.now = start
	w.settle()
	return w
}

func (w *world) newNode(p pool, zone int) *node {
	w.made++
	name := fmt.Sprintf("node-%05d", w.made)
	labels := map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: fmt.Sprint("zone-", zone), poolLabel: p.name}
	allocatable := corev1.ResourceList{
		corev1.ResourceCPU: p.cpus.Quantity(), corev1.ResourceMemory: (actuals.Bytes(4*p.cpus) << 20).Quantity(), corev1.ResourcePods: resource.MustParse("250"),
	}
	n := &node{info: framework.NewNodeInfo(), object: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{}, CreationTimestamp: metav1.NewTime(w.now)},
		Status:     corev1.NodeStatus{Allocatable: allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}}
	n.info.SetNode(n.object)
	return n
}

// object returns the pod at a size, as the API has it.
func (p *pod) object(size actuals.Amounts) *corev1.Pod {
	meta := metav1.ObjectMeta{Namespace: "shop", Name: string(p.uid), UID: p.uid, Labels: p.selector().MatchLabels, Generation: p.generation()}
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: p.name, Controller: new(true)}}
	return &corev1.Pod{ObjectMeta: meta, Spec: p.spec(size)}
}

func (p *pod) generation() int64 {
	if p.size != p.created || p.isGated {
		return 2
	}
	return 1
}

// forFilters adds the zone of the pod's volume, which the scheduler would take from the PersistentVolume.
func (p *pod) forFilters(size actuals.Amounts) *corev1.Pod {
	object := p.object(size)
	if p.hasVolume && p.zone != "" {
		object.Spec.NodeSelector[corev1.LabelTopologyZone] = p.zone
	}
	return object
}

// infos returns what the filters see of all nodes but one, which may be nil.
func (w *world) infos(but *node) []fwk.NodeInfo {
	var infos []fwk.NodeInfo
	for _, n := range w.nodes {
		if n != but {
			infos = append(infos, n.info)
		}
	}
	return infos
}

// replace makes a new pod for each of these, and schedules them in any order. It returns how many nodes that added.
func (w *world) replace(evicted []*pod) (added int) {
	w.random.Shuffle(len(evicted), func(i, j int) { evicted[i], evicted[j] = evicted[j], evicted[i] })
	for _, old := range evicted {
		w.made++
		p := &pod{app: old.app, uid: types.UID(fmt.Sprintf("%08d", w.made)), size: old.created, started: w.now, zone: old.zone}
		chosen := w.scheduler.emptiest(p.forFilters(p.size), w.infos(nil))
		if chosen < 0 {
			chosen = len(w.nodes)
			w.nodes = append(w.nodes, w.nodeFor(p))
			added++
		}
		n := w.nodes[chosen]
		p.zone = n.object.Labels[corev1.LabelTopologyZone]
		n.pods = append(n.pods, p)
		w.run(n, p)
	}
	return added
}

// nodeFor returns a new node that takes a pod.
func (w *world) nodeFor(p *pod) *node {
	for _, zone := range w.random.Perm(len(p.pool.perZone)) {
		n := w.newNode(p.pool, zone)
		if len(w.scheduler.feasible(p.forFilters(p.size), append(w.infos(nil), n.info))) > 0 {
			return n
		}
	}
	w.Fatalf("no new node takes a pod of %+v", p.app)
	return nil
}

// run tells the filters and the controller of a pod's size.
func (w *world) run(n *node, p *pod) {
	if p.scheduled != nil {
		if err := n.info.RemovePod(klog.Background(), p.scheduled); err != nil {
			w.Fatal(err)
		}
	}
	p.scheduled = p.forFilters(p.size)
	n.info.AddPod(p.scheduled)
	object := p.object(p.size)
	object.Spec.NodeName = n.object.Name
	p.kept = plan.PodOf(object)
	n.kept = nil
	w.version++
}

// settle shrinks the pods whose time has come.
func (w *world) settle() {
	for _, n := range w.nodes {
		for _, p := range n.pods {
			if p.size != p.settled && w.now.Sub(p.started) >= settlesAfter {
				p.size = p.settled
				w.run(n, p)
			}
		}
	}
}

// hasCause reports whether the node's agent would hold it, with the default thresholds.
func (n *node) hasCause() bool {
	var extra actuals.Amounts
	for _, p := range n.pods {
		extra = extra.Add(actuals.Amounts{CPU: p.created.CPU - p.size.CPU, Memory: p.created.Memory - p.size.Memory})
	}
	return extra.CPU > 500 || extra.Memory > 512<<20
}

func (n *node) isBlocked() bool {
	return slices.ContainsFunc(n.pods, func(p *pod) bool { return p.isBlocked })
}

// publish writes what the node's agent would.
func (n *node) publish(against actuals.Autoscaler, now time.Time) {
	figures := actuals.Actuals{Version: actuals.Version, State: actuals.OK, ValidUntil: start.AddDate(1, 0, 0), Generations: map[string]int64{}}
	for _, p := range n.pods {
		figures.Generations[string(p.uid)] = p.generation()
		if p.size != p.created {
			figures.Pods = append(figures.Pods, actuals.Pod{UID: p.uid, Severity: actuals.Info, Corrected: p.size, Replacement: p.created})
		}
	}
	if n.hasCause() {
		figures.Hold = &actuals.Hold{Against: []actuals.Autoscaler{against}, Released: n.grant.InForce(now)}
	}
	text, _ := json.Marshal(figures)
	n.object.Annotations[actuals.ActualsKey] = string(text)
	n.kept = plan.NodeOf(n.object)
}

// cluster returns what the controller knows.
func (w *world) cluster(against actuals.Autoscaler) plan.Cluster {
	cluster := plan.Cluster{Budgets: w.budgets}
	for _, n := range w.nodes {
		if n.kept == nil {
			n.publish(against, w.now)
		}
		cluster.Nodes = append(cluster.Nodes, n.kept)
		for _, p := range n.pods {
			cluster.Pods = append(cluster.Pods, p.kept)
		}
	}
	return cluster
}
