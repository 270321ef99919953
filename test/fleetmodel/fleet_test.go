package fleetmodel

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	poolLabel = "pool"
	// startsFilled is how much of each pool's CPU its pods ask for before any is shrunk.
	startsFilled = 0.65
)

// pool is nodes of one size, with 4Gi for each CPU.
type pool struct {
	name string
	cpus actuals.Millicores
	// perZone is how many nodes each zone starts with.
	perZone []int
}

// fleet describes a cluster. The shares are of its apps, and are assumptions.
type fleet struct {
	name  string
	pools []pool
	// platformPods have a volume or an anti-affinity, and some of their apps a budget that allows no eviction.
	platformPods                         int
	spread, antiAffinity, volumes, gated float64
	// shrunk is the share that is shrunk to a quarter after each start. isBoost says that VPA does that, to the CPU alone.
	shrunk  float64
	isBoost bool
}

func fleets() []fleet {
	even := []pool{{name: "general", cpus: 16000, perZone: []int{34, 33, 33}}}
	production := func(name string, platformPods int, pools ...pool) fleet {
		return fleet{name: name, pools: pools, platformPods: platformPods, spread: 0.15, antiAffinity: 0.05, volumes: 0.05, gated: 0.03, shrunk: 1.0 / 3}
	}
	mostlyShrunk := production("MostlyShrunk", 37, even...)
	mostlyShrunk.shrunk = 2.0 / 3
	return []fleet{
		{name: "NoConstraints", pools: even, shrunk: 1.0 / 3},
		{name: "Platform", pools: even, platformPods: 37, shrunk: 1.0 / 3},
		production("Production", 37, even...),
		mostlyShrunk,
		{name: "Boosted", pools: even, shrunk: 1.0 / 3, isBoost: true},
		production("Small", 3, pool{name: "general", cpus: 16000, perZone: []int{4, 4, 4}}),
		production("Uneven", 12,
			pool{name: "small", cpus: 4000, perZone: []int{12, 4, 2}},
			pool{name: "general", cpus: 16000, perZone: []int{16, 7, 3}},
			pool{name: "large", cpus: 64000, perZone: []int{3, 2}},
		),
	}
}

// app is a workload.
type app struct {
	name     string
	pool     pool
	replicas int
	// created is the size of a new pod, and settled its size a little later.
	created, settled actuals.Amounts

	spreads, repels, hasVolume, isGated, isBlocked bool
}

func (f fleet) apps(random *rand.Rand) []*app {
	var apps []*app
	newApp := func(p pool, replicas int) *app {
		sizes := []actuals.Millicores{100, 100, 250, 250, 250, 250, 500, 500, 1000, 1000}
		cpu := sizes[random.IntN(len(sizes))]
		if random.IntN(50) == 0 {
			cpu = 2000
		}
		size := actuals.Amounts{CPU: cpu, Memory: actuals.Bytes(int(cpu)*(2+random.IntN(3))) << 20}
		a := &app{name: fmt.Sprint("app-", len(apps)), pool: p, replicas: replicas, created: size, settled: size}
		apps = append(apps, a)
		return a
	}
	for left := f.platformPods; left > 0; left -= 3 {
		a := newApp(f.pools[0], min(left, 3))
		a.hasVolume = random.IntN(2) == 0
		a.repels = !a.hasVolume
		a.isBlocked = random.IntN(4) == 0
	}
	for _, p := range f.pools {
		nodes := 0
		for _, count := range p.perZone {
			nodes += count
		}
		for left := startsFilled * float64(nodes) * float64(p.cpus); left > 0; {
			a := newApp(p, 2+random.IntN(min(nodes/2, 16)))
			f.constrain(a, random)
			left -= float64(a.replicas) * float64(a.created.CPU)
		}
	}
	return apps
}

func (f fleet) constrain(a *app, random *rand.Rand) {
	a.spreads = random.Float64() < f.spread
	a.repels = random.Float64() < f.antiAffinity
	a.hasVolume = !a.spreads && random.Float64() < f.volumes
	a.isGated = random.Float64() < f.gated
	if a.isGated || random.Float64() >= f.shrunk {
		return
	}
	a.settled.CPU /= 4
	if !f.isBoost {
		a.settled.Memory /= 4
	}
}

func (a *app) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.name}}
}

// spec returns that of a pod at a size.
func (a *app) spec(size actuals.Amounts) corev1.PodSpec {
	requests := corev1.ResourceList{corev1.ResourceCPU: size.CPU.Quantity(), corev1.ResourceMemory: size.Memory.Quantity()}
	spec := corev1.PodSpec{
		NodeSelector: map[string]string{poolLabel: a.pool.name},
		Containers:   []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: requests}}},
	}
	if a.spreads {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: a.selector()},
		}
	}
	if a.repels {
		terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: a.selector()}}
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	if a.hasVolume {
		spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
	}
	return spec
}
