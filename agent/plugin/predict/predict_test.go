package predict

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	mi    = 1 << 20
	usual = "100m/500m 64Mi/128Mi"
	fixed = "500m/500m 128Mi/128Mi"
)

// sized reads "CPU MEMORY", each as REQUEST/LIMIT.
func sized(size string) corev1.ResourceRequirements {
	requirements := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for i, pair := range strings.Fields(size) {
		name := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}[i]
		request, limit, _ := strings.Cut(pair, "/")
		requirements.Requests[name] = resource.MustParse(request)
		if limit != "" {
			requirements.Limits[name] = resource.MustParse(limit)
		}
	}
	return requirements
}

func running(uid types.UID, size string) *corev1.Pod {
	class := corev1.PodQOSBurstable
	if size == fixed {
		class = corev1.PodQOSGuaranteed
	}
	status := corev1.ContainerStatus{
		Name: "app", AllocatedResources: sized(size).Requests, Resources: new(sized(size)), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: string(uid), UID: uid, Generation: 1},
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app", Resources: sized(size)}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: class, ObservedGeneration: 1, ContainerStatuses: []corev1.ContainerStatus{status}},
	}
}

// seen returns the input of a user with all rights. The node has 2 CPUs, of which another pod has one, and the pod uses 50Mi.
func seen(from string) Input {
	pod := running("a", from)
	used := &report.Evidence{MemoryUsage: 50 * mi}
	container := report.Container{Name: "app", Cgroup: &report.Cgroup{CPUWeight: "17", CPUMax: "50000 100000", MemoryMax: "134217728", MemoryHigh: "max", Evidence: used}}
	container.Allocated = kubelet.ResourcesOf(new(sized(from)))
	own := &report.Cgroup{CPUWeight: "4", CPUMax: "50000 100000", MemoryMax: "134217728", Evidence: used}
	node := &corev1.Node{Status: corev1.NodeStatus{
		Allocatable: sized("2/ 1Gi/").Requests, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.37.2"},
	}}
	return Input{
		Before: pod, IsTried: true, Node: node, Neighbours: []*corev1.Pod{pod, running("b", "1/ 64Mi/")}, Policies: Policies{No, No, No},
		Report: &report.Report{
			NodeInfo: report.NodeInfo{CgroupDriver: "systemd", PageSize: 4096}, Pods: []report.Pod{{UID: "a", Cgroup: own, Containers: []report.Container{container}}},
		},
	}
}

type edit = func(*Input)

func predicted(from, to string, edits ...edit) Prediction {
	input := seen(cmp.Or(from, usual))
	for _, edit := range edits {
		edit(&input)
	}
	input.After = input.Before.DeepCopy()
	input.After.Spec.Containers[0].Resources = sized(to)
	return Of(input)
}

func app(in *Input) *corev1.Container    { return &in.Before.Spec.Containers[0] }
func appCgroup(in *Input) *report.Cgroup { return in.Report.Pods[0].Containers[0].Cgroup }

func critical(in *Input)   { in.Before.Spec.Priority = new(int32(systemCriticalPriority)) }
func oldKubelet(in *Input) { in.Node.Status.NodeInfo.KubeletVersion = "v1.34.3" }
func noAgent(in *Input)    { in.Report = nil }
func withSwap(in *Input)   { in.Policies.LimitedSwap = Yes }

func noNode(in *Input)    { in.Node = nil }
func important(in *Input) { in.Before.Spec.Priority = new(int32(1000)) }
func on138(in *Input)     { on("v1.38.0")(in) }

func on(version string) edit {
	return func(in *Input) { in.Node.Status.NodeInfo.KubeletVersion = version }
}

func restarting(in *Input) {
	app(in).ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer}}
}

func under(pressure corev1.NodeConditionType) edit {
	return func(in *Input) {
		in.Node.Status.Conditions = []corev1.NodeCondition{{Type: pressure, Status: corev1.ConditionTrue}}
	}
}

func down(in *Input) {
	in.Before.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}
}

// throttled gives the container what MemoryQoS makes of the usual size, with a factor of 0.9.
func throttled(in *Input) {
	appCgroup(in).MemoryHigh = "127504384"
	appCgroup(in).MemoryLow = "67108864"
	in.Report.Pods[0].Cgroup.MemoryLow = "67108864"
}

func codesOf(prediction Prediction) []kubelet.Code {
	var codes []kubelet.Code
	for _, note := range slices.Concat([]Note{prediction.Why}, prediction.Unknowns, prediction.Faults, prediction.Leftovers) {
		if note.Code != "" {
			codes = append(codes, note.Code)
		}
	}
	return slices.Compact(codes)
}

func TestOutcomes(t *testing.T) {
	const larger, tooLarge, tooSmall = "100m/500m 64Mi/256Mi", "1500m/2 64Mi/128Mi", "100m/500m 32Mi/40Mi"
	pendingAt := func(size string) edit {
		return func(in *Input) {
			app(in).Resources = sized(size)
			in.Before.Generation = 2
			in.Before.Status.ObservedGeneration = 2
			in.Before.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Status: corev1.ConditionTrue}}
		}
	}
	for name, c := range map[string]struct {
		from, to string
		edits    []edit
		want     Outcome
		code     kubelet.Code
		isUnsafe bool
	}{
		"the same size":         {to: usual, want: Unchanged},
		"a larger limit":        {to: larger, want: Applied},
		"all the room there is": {to: "1/2 64Mi/128Mi", want: Applied},
		"a millicore more":      {to: "1001m/2 64Mi/128Mi", want: Deferred, code: kubelet.NodeLacksRoom},
		"a neighbour's pending resize takes no room": {
			to: "1/2 64Mi/128Mi", want: Applied, edits: []edit{func(in *Input) { in.Neighbours[1].Spec.Containers[0].Resources = sized("2/ 64Mi/") }},
		},
		"nor does a finished one":    {to: tooLarge, want: Applied, edits: []edit{func(in *Input) { in.Neighbours[1].Status.Phase = corev1.PodFailed }}},
		"the API refuses":            {to: larger, want: Refused, code: ByTheAPI, edits: []edit{func(in *Input) { in.Refusal = "no" }}},
		"above the node on 1.34":     {to: "3/4 64Mi/128Mi", want: Infeasible, code: AboveAllocatable, edits: []edit{oldKubelet}},
		"a critical pod evicts":      {to: tooLarge, want: Evicts, code: kubelet.NodeLacksRoom, edits: []edit{critical}, isUnsafe: true},
		"but not its equals":         {to: tooLarge, want: Deferred, code: kubelet.NodeLacksRoom, edits: []edit{critical, func(in *Input) { in.Neighbours[1].Spec.Priority = in.Before.Spec.Priority }}},
		"and may, for all one knows": {to: tooLarge, want: CannotTell, code: MayEvict, edits: []edit{critical, func(in *Input) { in.Neighbours = nil }}, isUnsafe: true},
		"disk pressure":              {to: "50m/500m 64Mi/128Mi", want: Deferred, code: kubelet.NodeUnderPressure, edits: []edit{under(corev1.NodeDiskPressure)}},
		"memory pressure":            {to: larger, want: Applied, edits: []edit{under(corev1.NodeMemoryPressure)}},
		"a label has gone":           {to: larger, want: Deferred, code: kubelet.NodeNoLongerMatches, edits: []edit{func(in *Input) { in.Before.Spec.NodeSelector = map[string]string{"a": "b"} }}},
		"a taint":                    {to: larger, want: Deferred, code: kubelet.NodeNoLongerMatches, edits: []edit{func(in *Input) { in.Node.Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoExecute}} }}},
		"static CPUs":                {from: fixed, to: "600m/600m 128Mi/128Mi", want: Infeasible, code: kubelet.StaticManagerPolicy, edits: []edit{func(in *Input) { in.Policies.StaticCPU = Yes }}},
		"static CPUs, and memory":    {from: fixed, to: "500m/500m 256Mi/256Mi", want: Applied, edits: []edit{func(in *Input) { in.Policies.StaticCPU = Yes }}},
		"static memory":              {from: fixed, to: "500m/500m 256Mi/256Mi", want: Infeasible, code: kubelet.StaticManagerPolicy, edits: []edit{func(in *Input) { in.Policies.StaticMemory = Yes }}},
		"a policy is not known":      {from: fixed, to: "600m/600m 128Mi/128Mi", want: CannotTell, code: PolicyUnseen, edits: []edit{func(in *Input) { in.Policies = Policies{} }}},
		"swap, and a request":        {to: "100m/500m 96Mi/128Mi", want: Infeasible, code: kubelet.ContainerHasSwap, edits: []edit{withSwap}},
		"swap, and a limit":          {to: larger, want: Applied, edits: []edit{withSwap}},
		"swap, with a restart":       {to: "100m/500m 96Mi/128Mi", want: Restarted, edits: []edit{withSwap, restarting}},
		"the policy is for memory":   {to: "200m/500m 64Mi/128Mi", want: Applied, edits: []edit{restarting}},
		"below usage":                {to: tooSmall, want: BlockedByUsage, code: kubelet.UsageAboveLimit},
		"just above usage":           {to: "100m/500m 32Mi/51Mi", want: CannotTell, code: UsageTooClose},
		"well above usage":           {to: "100m/500m 32Mi/64Mi", want: Applied},
		"below the pod's usage": {
			to: "100m/500m 32Mi/64Mi", want: BlockedByUsage, code: kubelet.UsageAboveLimit,
			edits: []edit{func(in *Input) { in.Report.Pods[0].Cgroup.Evidence = &report.Evidence{MemoryUsage: 100 * mi} }},
		},
		"a first limit below usage":   {from: "100m/500m 32Mi/", to: tooSmall, want: BlockedByUsage, code: kubelet.UsageAboveLimit},
		"smaller, with no agent":      {to: tooSmall, want: CannotTell, code: UsageUnseen, edits: []edit{noAgent}},
		"and by a restart":            {to: tooSmall, want: CannotTell, code: UsageUnseen, edits: []edit{noAgent, restarting}},
		"larger, with no agent":       {to: larger, want: Applied, edits: []edit{noAgent}},
		"with no Node":                {to: larger, want: Applied, edits: []edit{noNode}},
		"and a larger request":        {to: "200m/500m 64Mi/128Mi", want: CannotTell, code: RoomUnseen, edits: []edit{noNode}},
		"a bound pod that is Pending": {to: tooLarge, want: Deferred, code: kubelet.NodeLacksRoom, edits: []edit{func(in *Input) { in.Before.Status.Phase = corev1.PodPending }}},
		"a pod with no node":          {to: tooLarge, want: CannotTell, code: NotScheduled, edits: []edit{func(in *Input) { in.Before.Spec.NodeName = "" }}},
		"a shutdown": {to: larger, want: Deferred, code: kubelet.NodeShuttingDown, edits: []edit{func(in *Input) {
			in.Node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "node is shutting down"}}
		}}},
		"static CPUs, and memory on 1.33": {
			from: fixed, to: "500m/500m 256Mi/256Mi", want: Infeasible, code: kubelet.StaticManagerPolicy, edits: []edit{on("v1.33.5"), func(in *Input) { in.Policies.StaticCPU = Yes }},
		},
		"a high priority on 1.37": {to: tooLarge, want: Deferred, code: kubelet.NodeLacksRoom, edits: []edit{important}},
		"preempts on 1.38":        {to: tooLarge, want: Evicts, code: kubelet.SchedulerPreempting, edits: []edit{important, on138}, isUnsafe: true},
		"unless the pod never does": {
			to: tooLarge, want: Deferred, code: kubelet.NodeLacksRoom, edits: []edit{important, on138, func(in *Input) { in.Before.Spec.PreemptionPolicy = new(corev1.PreemptNever) }},
		},
		"or the Node forbids it": {to: tooLarge, want: Deferred, code: kubelet.NodeLacksRoom, edits: []edit{critical, on138, func(in *Input) {
			in.Node.Spec.PodPreemptionPolicy = &corev1.NodePodPreemptionPolicy{DisableResizePreemption: []string{"operator"}}
		}}},
		"a tenant goes by the API server's version": {
			to: tooLarge, want: CannotTell, code: MayEvict, isUnsafe: true,
			edits: []edit{important, noNode, noAgent, func(in *Input) { in.ServerVersion = kubelet.ParseVersion("v1.38.0") }},
		},
		"1.38 writes the protected request":      {to: "100m/500m 96Mi/128Mi", want: Applied, edits: []edit{throttled, on138}},
		"no bug is predicted of a later kubelet": {to: "100m/500m 256Mi/256Mi", want: Applied, edits: []edit{throttled, on("v1.99.0")}},
		"with no dry run":                        {to: larger, want: CannotTell, code: NotTried, edits: []edit{func(in *Input) { in.IsTried = false }}},
		"a pending resize goes back":             {to: usual, want: Applied, edits: []edit{pendingAt(tooLarge), under(corev1.NodeDiskPressure)}},
		"or is asked for again":                  {to: tooLarge, want: Deferred, code: kubelet.NodeLacksRoom, edits: []edit{pendingAt(tooLarge)}},
		"down, on 1.34":                          {to: larger, want: Applied, code: kubelet.CrashLoopResize, edits: []edit{down, oldKubelet}, isUnsafe: true},
		"down, on 1.37":                          {to: larger, want: Applied, edits: []edit{down}},
		"the request meets the limit":            {to: "100m/500m 256Mi/256Mi", want: Applied, code: kubelet.StaleMemoryHigh, edits: []edit{throttled}, isUnsafe: true},
		"only the protected request":             {to: "100m/500m 96Mi/128Mi", want: Applied, code: kubelet.StalePodProtection, edits: []edit{throttled}, isUnsafe: true},
		"a burst":                                {to: "100m/200m 64Mi/128Mi", want: Applied, code: kubelet.BurstAboveQuota, edits: []edit{func(in *Input) { appCgroup(in).CPUBurst = "30000" }}, isUnsafe: true},
		"huge pages":                             {to: larger, want: Applied, code: kubelet.HugePagesReset, edits: []edit{func(in *Input) { app(in).Resources.Limits["hugepages-2Mi"] = resource.MustParse("4Mi") }}, isUnsafe: true},
	} {
		t.Run(name, func(t *testing.T) {
			got := predicted(c.from, c.to, c.edits...)
			wantCodes := slices.DeleteFunc([]kubelet.Code{c.code}, func(code kubelet.Code) bool { return code == "" })
			if got.Outcome != c.want || !slices.Equal(codesOf(got), wantCodes) || c.isUnsafe != (got.MayEvict() || len(got.Faults) > 0) {
				t.Errorf("got %+v, want %s %s", got, c.want, c.code)
			}
		})
	}
}

func TestTheLeastImportantPodsAreTheLikelyVictims(t *testing.T) {
	crowded := func(in *Input) {
		spared := running("spared", "500m/ 64Mi/")
		spared.Spec.Priority = new(int32(10))
		in.Neighbours = []*corev1.Pod{running("victim", "1/ 64Mi/"), spared, running("small", "10m/ 64Mi/")}
	}
	if got := predicted("", "1/2 64Mi/128Mi", important, on138, crowded).Victims; !slices.Equal(got, []string{"shop/victim"}) {
		t.Errorf("got %v", got)
	}
}

func TestLeftovers(t *testing.T) {
	const secret = "hunter2"
	variable := func(value corev1.EnvVar) edit {
		return func(in *Input) { app(in).Env = []corev1.EnvVar{value} }
	}
	follows := func(resource string) edit {
		return variable(corev1.EnvVar{Name: "GOMEMLIMIT", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: resource}}})
	}
	volume := func(limit *resource.Quantity) edit {
		return func(in *Input) {
			dir := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: limit}
			in.Before.Spec.Volumes = []corev1.Volume{{Name: "shm", VolumeSource: corev1.VolumeSource{EmptyDir: dir}}}
		}
	}
	template := func(size string) edit {
		return func(in *Input) { in.Template = &corev1.PodTemplateSpec{Spec: running("", size).Spec} }
	}
	const larger = "100m/500m 64Mi/256Mi"
	for name, c := range map[string]struct {
		edits []edit
		want  []kubelet.Code
	}{
		"a variable of the limit":      {[]edit{follows("limits.memory")}, []kubelet.Code{StaleVariable}},
		"of another value":             {[]edit{follows("limits.cpu")}, nil},
		"in a container that restarts": {[]edit{follows("limits.memory"), restarting}, nil},
		"-Xmx":                         {[]edit{variable(corev1.EnvVar{Name: "JAVA_OPTS", Value: "-Xmx100m -Dpassword=" + secret}), restarting}, []kubelet.Code{FixedSize}},
		"GOMEMLIMIT":                   {[]edit{variable(corev1.EnvVar{Name: "GOMEMLIMIT", Value: secret})}, []kubelet.Code{FixedSize}},
		"a memory emptyDir":            {[]edit{volume(nil)}, []kubelet.Code{kubelet.VolumeSizedAtCreation}},
		"which 1.38 grows":             {[]edit{volume(nil), on138}, nil},
		"with a size of its own":       {[]edit{volume(new(resource.MustParse("16Mi")))}, nil},
		"an old template":              {[]edit{template(usual)}, []kubelet.Code{TemplateDiffers}},
		"a new one":                    {[]edit{template(larger)}, nil},
		"a VPA":                        {[]edit{func(in *Input) { in.Before.Annotations = map[string]string{"vpaObservedContainers": "app"} }}, []kubelet.Code{ManagedByVPA}},
	} {
		t.Run(name, func(t *testing.T) {
			got := predicted("", larger, c.edits...)
			leaks := slices.ContainsFunc(got.Leftovers, func(note Note) bool { return strings.Contains(note.Message, secret) })
			if !slices.Equal(codesOf(got), c.want) || leaks {
				t.Errorf("got %+v, want %v", got.Leftovers, c.want)
			}
		})
	}
}

func TestKernelValues(t *testing.T) {
	for name, c := range map[string]struct {
		to    string
		edits []edit
		// want has the files that change, as CONTAINER/FILE.
		want map[string]string
	}{
		"one CPU, by both rules": {to: "1/2 64Mi/128Mi", want: map[string]string{
			"app/cpu.weight": "100", "app/cpu.max": "200000 100000", "/cpu.weight": "39", "/cpu.max": "200000 100000",
		}},
		"an older runtime": {
			to: "1/500m 64Mi/128Mi", edits: []edit{func(in *Input) { appCgroup(in).CPUWeight = "4" }}, want: map[string]string{"app/cpu.weight": "39", "/cpu.weight": "39"},
		},
		"systemd rounds": {to: "100m/417m 64Mi/128Mi", want: map[string]string{"app/cpu.max": "42000 100000", "/cpu.max": "42000 100000"}},
		"but not crun's leaf": {
			to: "100m/417m 64Mi/128Mi", edits: []edit{func(in *Input) { appCgroup(in).HasLeaf = true }},
			want: map[string]string{"app/cpu.max": "41700 100000", "/cpu.max": "42000 100000"},
		},
		"older writers race with it": {
			to: "100m/417m 64Mi/128Mi", edits: []edit{oldKubelet, func(in *Input) { appCgroup(in).CPUWeight = "4" }},
			want: map[string]string{"app/cpu.max": "41700 100000|42000 100000", "/cpu.max": "41700 100000|42000 100000"},
		},
		"cgroupfs does not": {
			to: "100m/417m 64Mi/128Mi", edits: []edit{func(in *Input) { in.Report.NodeInfo.CgroupDriver = "cgroupfs" }},
			want: map[string]string{"app/cpu.max": "41700 100000", "/cpu.max": "41700 100000"},
		},
		"quotas are off": {
			to: "100m/1 64Mi/128Mi", want: map[string]string{},
			edits: []edit{func(in *Input) { appCgroup(in).CPUMax = "max 100000"; in.Report.Pods[0].Cgroup.CPUMax = "max 100000" }},
		},
		"the pod keeps a weight that reads back the same": {
			to: "130m/500m 64Mi/128Mi", edits: []edit{func(in *Input) { in.Report.Pods[0].Cgroup.CPUWeight = "6" }}, want: map[string]string{"app/cpu.weight": "21"},
		},
		"whole pages": {to: "100m/500m 64Mi/100M", want: map[string]string{"app/memory.max": "99999744", "/memory.max": "99999744"}},
		"MemoryQoS": {to: "100m/500m 32Mi/256Mi", edits: []edit{throttled}, want: map[string]string{
			"app/memory.max": "268435456", "app/memory.high": "244944896", "app/memory.low": "33554432", "/memory.max": "268435456",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			got := map[string]string{}
			for _, file := range predicted("", c.to, c.edits...).Kernel {
				if file.Changes() {
					got[file.Container+"/"+file.Name] = strings.Join(file.Will, "|")
				}
			}
			if !maps.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestTheCgroupsShowThePolicies(t *testing.T) {
	in := seen(usual)
	if got := PoliciesShown(in.Node, in.Report); got != (Policies{StaticCPU: No, LimitedSwap: No}) {
		t.Errorf("on a plain node: %+v", got)
	}
	appCgroup(&in).CPUs = "0-1"
	appCgroup(&in).SwapMax = "4096"
	if got := PoliciesShown(nil, in.Report); got != (Policies{StaticCPU: Yes, LimitedSwap: Yes}) {
		t.Errorf("with CPU sets and swap: %+v", got)
	}
}

func TestAPodLevelResize(t *testing.T) {
	const from = "100m/500m 64Mi/128Mi"
	for name, c := range map[string]struct {
		to    string
		edits []edit
		want  Outcome
	}{
		"a larger limit":                    {"100m/500m 64Mi/256Mi", nil, Applied},
		"which a container restarts to get": {"100m/500m 64Mi/256Mi", []edit{restarting}, Restarted},
		"a limit below usage":               {"100m/500m 32Mi/40Mi", nil, BlockedByUsage},
		"more than there is room for":       {"1500m/2 64Mi/128Mi", nil, Deferred},
		"a request, with swap":              {"100m/500m 96Mi/128Mi", []edit{withSwap}, Applied},
		"whose limit 1.38 writes only once": {"100m/500m 96Mi/128Mi", []edit{withSwap, on138, restarting}, Infeasible},
		"and a limit there":                 {"100m/500m 64Mi/256Mi", []edit{withSwap, on138}, Applied},
	} {
		in := seen(from)
		in.Before.Spec.Resources = new(sized(from))
		app(&in).Resources = corev1.ResourceRequirements{}
		for _, edit := range c.edits {
			edit(&in)
		}
		in.After = in.Before.DeepCopy()
		in.After.Spec.Resources = new(sized(c.to))
		if got := Of(in); got.Outcome != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
