package fleetmodel

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/util/workqueue"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
)

type filter interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
}

// scheduler is kube-scheduler's filters, and as much of its framework as they use.
type scheduler struct {
	fwk.Handle
	fwk.SharedLister
	fwk.NodeInfoLister

	tb      testing.TB
	filters []filter
	// infos is the cluster that the filters see.
	infos []fwk.NodeInfo
}

func newScheduler(tb testing.TB) *scheduler {
	s := &scheduler{tb: tb}
	add := func(plugin fwk.Plugin, err error) {
		if err != nil {
			tb.Fatal(err)
		}
		s.filters = append(s.filters, plugin.(filter))
	}
	features := feature.Features{EnableNodeInclusionPolicyInPodTopologySpread: true}
	scoring := &config.ScoringStrategy{Type: config.LeastAllocated, Resources: []config.ResourceSpec{{Name: "cpu", Weight: 1}, {Name: "memory", Weight: 1}}}
	add(noderesources.NewFit(tb.Context(), &config.NodeResourcesFitArgs{ScoringStrategy: scoring}, s, features))
	add(nodeaffinity.New(tb.Context(), &config.NodeAffinityArgs{}, s, features))
	add(podtopologyspread.New(tb.Context(), &config.PodTopologySpreadArgs{DefaultingType: config.ListDefaulting}, s, features))
	add(interpodaffinity.New(tb.Context(), &config.InterPodAffinityArgs{}, s, features))
	return s
}

func (s *scheduler) SnapshotSharedLister() fwk.SharedLister { return s }
func (s *scheduler) NodeInfos() fwk.NodeInfoLister          { return s }
func (s *scheduler) Parallelizer() fwk.Parallelizer         { return s }

// SharedInformerFactory is never started, so it needs no client.
func (s *scheduler) SharedInformerFactory() informers.SharedInformerFactory {
	return informers.NewSharedInformerFactory(nil, 0)
}

func (s *scheduler) Until(_ context.Context, pieces int, work workqueue.DoWorkPieceFunc, _ string) {
	for piece := range pieces {
		work(piece)
	}
}

func (s *scheduler) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return slices.DeleteFunc(slices.Clone(s.infos), func(info fwk.NodeInfo) bool { return len(info.GetPodsWithRequiredAntiAffinity()) == 0 }), nil
}

// feasible returns the indices of the nodes that pass every filter.
func (s *scheduler) feasible(pod *corev1.Pod, infos []fwk.NodeInfo) []int {
	ctx := s.tb.Context()
	s.infos = infos
	state := framework.NewCycleState()
	var active []filter
	for _, f := range s.filters {
		if _, status := f.PreFilter(ctx, state, pod, infos); status.IsSuccess() {
			active = append(active, f)
		} else if !status.IsSkip() {
			s.tb.Fatalf("%s: %v", f.Name(), status)
		}
	}
	var passed []int
	for i, info := range infos {
		if !slices.ContainsFunc(active, func(f filter) bool { return !f.Filter(ctx, state, pod, info).IsSuccess() }) {
			passed = append(passed, i)
		}
	}
	return passed
}

// emptiest returns the index of the node that the default score, LeastAllocated, prefers among the feasible ones, or -1.
func (s *scheduler) emptiest(pod *corev1.Pod, infos []fwk.NodeInfo) int {
	asked := pod.Spec.Containers[0].Resources.Requests
	best := -1
	var leastUsed float64
	for _, i := range s.feasible(pod, infos) {
		requested := infos[i].GetRequested()
		whole := infos[i].GetAllocatable()
		cpu := float64(requested.GetMilliCPU()+asked.Cpu().MilliValue()) / float64(whole.GetMilliCPU())
		memory := float64(requested.GetMemory()+asked.Memory().Value()) / float64(whole.GetMemory())
		if best < 0 || cpu+memory < leastUsed {
			best = i
			leastUsed = cpu + memory
		}
	}
	return best
}

// fitAll reports whether the filters find room for one pod after another. It changes no node.
func (s *scheduler) fitAll(pods []*corev1.Pod, infos []fwk.NodeInfo) bool {
	infos = slices.Clone(infos)
	for _, pod := range pods {
		passed := s.feasible(pod, infos)
		if len(passed) == 0 {
			return false
		}
		changed := infos[passed[0]].(*framework.NodeInfo).SnapshotConcrete()
		changed.AddPod(pod)
		infos[passed[0]] = changed
	}
	return true
}
