package cli

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/cmd/internal/fakecluster"
)

// scenario is one seeded case of the simulation: a cluster, a command, and what goes wrong meanwhile.
type scenario struct {
	*fakecluster.Cluster
	random *rand.Rand
	// sizes is what the pods start with, and wanted what the command asks of the container app.
	sizes  []fakecluster.Size
	wanted fakecluster.Size

	isRepair, toTemplate, orEvict, force bool
	dryRun                               string
	// signalAfter is when the command is interrupted, or zero.
	signalAfter time.Duration
	// plantings are run once the pods exist.
	plantings []func()
	// hazards names what may rightly make the command fail. With none, it has to succeed.
	hazards []string
	// disturbed has the pods that something else has changed while a command ran.
	disturbed map[*fakecluster.Pod]bool
}

// ingredient is one thing that a scenario may have.
type ingredient struct {
	name string
	add  func(*scenario)
	// isHarmless says that a command has to succeed in spite of it.
	isHarmless bool
}

// themes has, for each check of the guard, some ingredients with which only that check prevents harm.
func themes() []string {
	return []string{
		"", "repair low-cpu", "repair low-pod-memory", "crash-loop", "restarts slow budget", "full-node priority", "two-containers limit-range",
		"two-containers late-limit-range force", "dead-agent", "raised", "raised as-raised", "repair raised", "known-writer", "repair known-writer low-cpu",
		"same-size low-cpu dry-run", "same-size low-cpu", "repair restarts low-cpu", "restarts unready", "restarts tight-budget", "restarts late-unready slow",
		"other-class or-evict", "other-class or-evict hangs", "other-class or-evict job", "to-template or-evict quota", "full-node or-evict to-template",
		"to-template paused api-fault", "repair low-cpu two-containers limit-range", "repair low-cpu signal", "repair low-cpu other-writer", "write-fault",
		"repair low-cpu write-fault", "other-class or-evict write-fault", "loses-updates api-fault", "late-raise", "signal write-fault", "deletion",
	}
}

func newScenario(seed uint64) *scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &scenario{
		Cluster: plainCluster(fakecluster.Tenant + fakecluster.Rights(random.IntN(3))), random: random, sizes: []fakecluster.Size{usualSize()},
		wanted:    []fakecluster.Size{{CPULimit: 600}, {MemoryLimit: 192 * mi}, {CPURequest: 200, MemoryLimit: 96 * mi}}[random.IntN(3)],
		disturbed: map[*fakecluster.Pod]bool{},
	}
	s.Workload.Replicas = 2 + random.IntN(3)
	theme := strings.Fields(themes()[seed%uint64(len(themes()))])
	// The first round of themes is plain, and the later ones cross them with ever more.
	oneIn := []int{1 << 30, 30, 15, 8}[seed/uint64(len(themes()))%4]
	for _, part := range slices.Concat(workloads(), requests(), kernelFaults(), troubles()) {
		if random.IntN(oneIn) == 0 || slices.Contains(theme, part.name) {
			part.add(s)
			if !part.isHarmless {
				s.hazards = append(s.hazards, part.name)
			}
		}
	}
	s.Workload.Template = slices.Clone(s.sizes)
	if s.toTemplate {
		s.setTemplate()
	}
	s.Start(s.sizes)
	s.Do(func() {
		for _, plant := range s.plantings {
			plant()
		}
	})
	return s
}

func overlaid(size, values fakecluster.Size) fakecluster.Size {
	or := func(value, fallback int64) int64 {
		if value == 0 {
			return fallback
		}
		return value
	}
	return fakecluster.Size{
		CPURequest: or(values.CPURequest, size.CPURequest), CPULimit: or(values.CPULimit, size.CPULimit),
		MemoryRequest: or(values.MemoryRequest, size.MemoryRequest), MemoryLimit: or(values.MemoryLimit, size.MemoryLimit),
	}
}

// setTemplate puts the wanted size in the template that people edit. The ReplicaSet of a paused Deployment has a harmful one.
func (s *scenario) setTemplate() {
	s.Workload.Template[0] = overlaid(s.sizes[0], s.wanted)
	s.wanted = s.Workload.Template[0]
	if s.Workload.Paused != nil {
		s.Workload.Paused = slices.Clone(s.Workload.Template)
		s.Workload.Template[0].CPULimit = 300
	}
}

func workloads() []ingredient {
	kind := func(kind fakecluster.Kind) func(*scenario) { return func(s *scenario) { s.Workload.Kind = kind } }
	return []ingredient{
		{"statefulset", kind(fakecluster.StatefulSet), true},
		{"daemonset", kind(fakecluster.DaemonSet), true},
		{"job", kind(fakecluster.Job), true},
		{"bare", kind(fakecluster.Bare), true},
		{"no-agent", func(s *scenario) { s.IsInstalled = false }, true},
		{"two-containers", func(s *scenario) { s.sizes = append(s.sizes, fakecluster.Size{CPURequest: 50, CPULimit: 200}) }, true},
		{"restarts", func(s *scenario) { s.Workload.RestartsToResize = true }, true},
		{"slow", func(s *scenario) { s.Workload.Startup = 10 * time.Second }, true},
		{"budget", func(s *scenario) { s.MinAvailable = s.Workload.Replicas - 1 }, true},
		{"tight-budget", func(s *scenario) { s.MinAvailable = s.Workload.Replicas }, false},
		{"hangs", func(s *scenario) { s.Workload.NewPodsHang = true }, false},
		{"limit-range", func(s *scenario) { s.DefaultMemory = 512 * mi }, false},
		{"priority", func(s *scenario) { s.Minor, s.Workload.Priority = 38, 1000 }, false},
		{"unready", func(s *scenario) { s.plant(func(pod *fakecluster.Pod) { pod.IsUnready = true }) }, false},
	}
}

func requests() []ingredient {
	return []ingredient{
		{"same-size", func(s *scenario) { s.wanted = usualSize() }, true},
		{"as-raised", func(s *scenario) { s.wanted = fakecluster.Size{CPULimit: 600, MemoryLimit: 384 * mi} }, true},
		{"below-usage", func(s *scenario) {
			// Nothing checks the usage of a container that restarts, unless the user can see it.
			if !s.Workload.RestartsToResize {
				s.wanted = fakecluster.Size{MemoryRequest: 16 * mi, MemoryLimit: 32 * mi}
			}
		}, false},
		{"full-node", func(s *scenario) {
			s.wanted = fakecluster.Size{CPURequest: 450}
			s.Nodes[0].Filler = s.Nodes[0].CPU - 400
			s.Nodes[1].Filler = []int64{0, s.Nodes[1].CPU - 400}[s.random.IntN(2)]
		}, false},
		{"crash-loop", func(s *scenario) {
			s.wanted = fakecluster.Size{MemoryLimit: 192 * mi}
			s.Workload.Usage = 150 * mi
		}, true},
		{"other-class", func(s *scenario) {
			s.wanted = fakecluster.Size{CPURequest: 500, CPULimit: 500, MemoryRequest: 192 * mi, MemoryLimit: 192 * mi}
			s.toTemplate = true
		}, false},
		{"quota", func(s *scenario) {
			s.wanted = fakecluster.Size{MemoryLimit: 512 * mi}
			s.MemoryQuota = int64(s.Workload.Replicas*128+s.random.IntN(2)*400) * mi
		}, false},
		{"to-template", func(s *scenario) { s.toTemplate = true }, true},
		{"paused", func(s *scenario) {
			if s.toTemplate && s.Workload.Kind == fakecluster.Deployment {
				s.Workload.Paused = s.sizes
			}
		}, true},
		{"or-evict", func(s *scenario) { s.orEvict = true }, true},
		{"force", func(s *scenario) { s.force = true }, true},
		{"dry-run", func(s *scenario) { s.dryRun = []string{"server", "server", "client"}[s.random.IntN(3)] }, false},
		{"repair", func(s *scenario) { s.isRepair = true }, true},
	}
}

// plant does something to one pod, before the command starts.
func (s *scenario) plant(do func(*fakecluster.Pod)) {
	s.plantings = append(s.plantings, func() { do(s.Pods[s.random.IntN(len(s.Pods))]) })
}

// plantSeen is plant for a wrong value. With no agent nobody could know of it.
func (s *scenario) plantSeen(do func(*fakecluster.Pod)) {
	if s.IsInstalled {
		s.plant(do)
	}
}

// meanwhile does something to one pod while the command runs.
func (s *scenario) meanwhile(do func(*fakecluster.Pod)) {
	delay := time.Duration(s.random.IntN(3000)) * time.Millisecond
	s.plant(func(pod *fakecluster.Pod) {
		s.After(delay, func() {
			s.disturbed[pod] = true
			do(pod)
		})
	})
}

// raise lifts a container's limit, and has it use more than its spec allows.
func raise(pod *fakecluster.Pod) {
	pod.Containers[0].MemoryMax = 256 * mi
	pod.Containers[0].Usage = 200 * mi
	if pod.MemoryMax > 0 {
		pod.MemoryMax += 256 * mi
	}
}

func kernelFaults() []ingredient {
	return []ingredient{
		{"low-cpu", func(s *scenario) { s.plantSeen(func(pod *fakecluster.Pod) { pod.Containers[0].CPUMax = 100 }) }, true},
		{"low-pod-memory", func(s *scenario) {
			if len(s.sizes) == 1 && s.Workload.Usage < 100*mi {
				s.plantSeen(func(pod *fakecluster.Pod) { pod.MemoryMax = 100 * mi })
			}
		}, true},
		{"raised", func(s *scenario) { s.plantSeen(raise) }, false},
		{"raised-pod", func(s *scenario) { s.plantSeen(func(pod *fakecluster.Pod) { pod.MemoryMax *= 2 }) }, false},
		{"known-writer", func(s *scenario) {
			s.plantSeen(func(pod *fakecluster.Pod) {
				pod.Containers[0].MemoryWriter = "tuner"
				pod.Containers[0].MemoryMax = max(pod.Containers[0].MemoryMax, 160*mi)
				if s.random.IntN(2) == 0 {
					raise(pod)
				}
			})
		}, false},
		{"loses-updates", func(s *scenario) { s.plantSeen(func(pod *fakecluster.Pod) { pod.LosesUpdates = true }) }, false},
		{"dead-agent", func(s *scenario) {
			// With --force the user takes the risk of what no agent has seen.
			if !s.force {
				s.plantSeen(func(pod *fakecluster.Pod) {
					pod.Node.IsAgentDead = true
					raise(pod)
				})
			}
		}, false},
	}
}

func troubles() []ingredient {
	fault := func(s *scenario, call fakecluster.Call) {
		trouble := fakecluster.Trouble(1 + s.random.IntN(int(fakecluster.Troubles)-1))
		// Several goroutines share one of these reads by a sync.Once. If it waited, the clock of synctest would stand still.
		isShared := call == fakecluster.ReadPods || call == fakecluster.ReadWorkload || call == fakecluster.ReadNodes
		if isShared && (trouble == fakecluster.Hang || trouble == fakecluster.LostReply) {
			trouble = fakecluster.Unavailable
		}
		s.Faults = append(s.Faults, &fakecluster.Fault{Call: call, Trouble: trouble, Skip: s.random.IntN(4), Times: []int{1, 1, 3, 1000}[s.random.IntN(4)]})
	}
	return []ingredient{
		{"api-fault", func(s *scenario) { fault(s, fakecluster.Call(1+s.random.IntN(int(fakecluster.Calls)-1))) }, false},
		{"write-fault", func(s *scenario) { fault(s, fakecluster.RealWrite) }, false},
		{"signal", func(s *scenario) { s.signalAfter = time.Duration(1+s.random.IntN(2500)) * time.Millisecond }, false},
		{"deletion", func(s *scenario) { s.meanwhile(s.Delete) }, false},
		{"late-unready", func(s *scenario) { s.meanwhile(func(pod *fakecluster.Pod) { pod.IsUnready = true }) }, false},
		{"late-limit-range", func(s *scenario) { s.meanwhile(func(*fakecluster.Pod) { s.DefaultMemory = 512 * mi }) }, false},
		{"late-raise", func(s *scenario) {
			s.meanwhile(func(pod *fakecluster.Pod) {
				// Nobody can guard a write that is under way.
				if s.IsInstalled && pod.IsSettled() {
					raise(pod)
				}
			})
		}, false},
		{"other-writer", func(s *scenario) {
			s.meanwhile(func(pod *fakecluster.Pod) {
				// The ledger takes each restart and each kill for the command's.
				if !s.Workload.RestartsToResize && pod.Containers[0].MemoryMax <= pod.Spec[0].MemoryLimit && pod.Containers[0].MemoryWriter == "" {
					sizes := slices.Clone(pod.Spec)
					sizes[0].MemoryRequest = othersRequest
					s.Resize(pod, sizes)
				}
			})
		}, false},
	}
}

// othersRequest is the memory request that another writer sets.
const othersRequest = 8 * mi

func (s *scenario) args() []string {
	target := strings.ToLower(string(s.Workload.Kind)) + "/" + fakecluster.Name
	if s.Workload.Kind == fakecluster.Bare {
		target = "--selector=app=" + fakecluster.Name
	}
	args := []string{"resize", target, "--output=json", "--timeout=20s"}
	add := func(isSet bool, format string, values ...any) {
		if isSet {
			args = append(args, fmt.Sprintf(format, values...))
		}
	}
	if s.isRepair {
		args[0] = "reassert"
		add(s.dryRun == "", "--yes")
		return args
	}
	add(s.orEvict, "--or-evict")
	add(s.force, "--force")
	add(s.dryRun != "", "--dry-run=%s", s.dryRun)
	add(s.toTemplate, "--to-template")
	if !s.toTemplate {
		add(true, "--containers=app")
		add(s.wanted.CPURequest > 0, "--requests=cpu=%dm", s.wanted.CPURequest)
		add(s.wanted.CPULimit > 0, "--limits=cpu=%dm", s.wanted.CPULimit)
		add(s.wanted.MemoryRequest > 0, "--requests=memory=%d", s.wanted.MemoryRequest)
		add(s.wanted.MemoryLimit > 0, "--limits=memory=%d", s.wanted.MemoryLimit)
	}
	return args
}

// mustSucceed reports whether nothing excuses a failure.
func (s *scenario) mustSucceed() bool {
	hasFault := slices.ContainsFunc(s.Pods, func(pod *fakecluster.Pod) bool { return !s.IsEnforced(pod) })
	isCrashing := s.Workload.Usage > usualSize().MemoryLimit
	switch {
	case len(s.hazards) > 0:
		return false
	case s.isRepair:
		return s.IsInstalled && !isCrashing && (!hasFault || !s.Workload.RestartsToResize)
	default:
		return (!hasFault || isCrashing) && (!s.toTemplate || s.Workload.Kind != fakecluster.Bare)
	}
}
