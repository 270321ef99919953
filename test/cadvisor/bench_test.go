package cadvisor

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/cadvisor/lib/cache/memory"
	"github.com/google/cadvisor/lib/container"
	"github.com/google/cadvisor/lib/container/common"
	"github.com/google/cadvisor/lib/manager"
	"github.com/google/cadvisor/lib/model"
	"github.com/google/cadvisor/lib/utils/sysfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cgroup/hierarchy"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/process"
)

var (
	program    = flag.String("actuary", "", "the program to run as the agent")
	kubeconfig = flag.String("admin", "", "a kubeconfig with all rights")
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// connect returns a client with all rights and no rate limit.
func connect(b *testing.B) kubernetes.Interface {
	if _, err := os.Stat("/opt/payload"); err != nil || *program == "" {
		b.Skip("it makes cgroups, so it runs only on the emulated node")
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	must(b, err)
	config.QPS = -1
	return kubernetes.NewForConfigOrDie(config)
}

// BenchmarkBesideCAdvisor makes one measurement of each kind, and so is run with -benchtime=1x.
func BenchmarkBesideCAdvisor(b *testing.B) {
	client := connect(b)
	node, err := fakenode.Attach(b.Context(), client, "bench")
	must(b, err)
	node.Kernel = realKernel
	must(b, node.Register(b.Context()))
	// The agent would report that the real cgroups have fewer CPUs than the simulated Node.
	allocatable := fmt.Appendf(nil, `{"status": {"allocatable": {"cpu": "%d"}}}`, runtime.NumCPU())
	_, err = client.CoreV1().Nodes().PatchStatus(b.Context(), node.Name, allocatable)
	must(b, err)
	pods, err := node.Fill(b.Context(), metav1.NamespaceDefault, fakenode.FullNode)
	must(b, err)

	if compareReads(b, pods); testing.Short() {
		return
	}

	const settle, span = time.Minute, 5 * time.Minute
	agent, err := process.Start(exec.CommandContext(b.Context(), *program, "--node", node.Name, "--kubeconfig", *kubeconfig,
		"--host-root", node.Root, "--cgroup-root", mount), filepath.Join(b.TempDir(), "agent.log"))
	must(b, err)
	time.Sleep(settle)
	ours := agent.PID().Millicores(func() { time.Sleep(span) })
	object, err := client.CoreV1().Nodes().Get(b.Context(), node.Name, metav1.GetOptions{})
	must(b, err)
	if _, watches := agent.PID().Descriptors(); watches < 470 || object.Annotations[actuals.StateKey] != string(actuals.OK) {
		b.Fatalf("the agent has %d watches, and the Node %v:\n%s", watches, object.Annotations, agent.Log())
	}
	agent.Stop()

	cAdvisor := startCAdvisor(b)
	time.Sleep(settle)
	theirs := process.ID(os.Getpid()).Millicores(func() { time.Sleep(settle) })
	known, err := cAdvisor.GetContainerInfoV2("/kubepods", model.RequestOptions{IdType: model.TypeName, Count: 1, Recursive: true})
	if len(known) < 470 {
		b.Fatalf("cAdvisor follows %d cgroups: %v", len(known), err)
	}
	b.ReportMetric(ours, "agent-millicores")
	b.ReportMetric(theirs, "cadvisor-millicores")
	b.ReportMetric(ours/theirs, "idle/cadvisor")
}

// startCAdvisor has kubelet's settings, without those for disks and pressure.
func startCAdvisor(b *testing.B) manager.Manager {
	must(b, flag.Set("housekeeping_interval", "10s"))
	metrics := container.MetricSet{}
	for _, kind := range []container.MetricKind{container.CpuUsageMetrics, container.MemoryUsageMetrics, container.ProcessMetrics, container.OOMMetrics} {
		metrics[kind] = struct{}{}
	}
	housekeeping := manager.HousekeepingConfig{Interval: new(15 * time.Second), AllowDynamic: new(true)}
	m, err := manager.New(memory.New(2*time.Minute, nil), sysfs.NewRealSysFs(), housekeeping, metrics, []string{"/kubepods"}, nil, "", 0)
	must(b, err)
	must(b, m.Start())
	return m
}

type machine struct{}

func (machine) GetMachineInfo() (*model.MachineInfo, error) {
	return &model.MachineInfo{NumCores: 1}, nil
}
func (machine) GetVersionInfo() (*model.VersionInfo, error) { return &model.VersionInfo{}, nil }

// listCgroups returns the cgroups of the pods.
func listCgroups(b *testing.B) (dirs []string) {
	must(b, filepath.WalkDir(mount+"/kubepods", func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, dir)
		}
		return err
	}))
	return dirs
}

// recorder notes each file that is read through it.
type recorder struct {
	fs.FS
	files []string
}

func (r *recorder) ReadFile(name string) ([]byte, error) {
	content, err := fs.ReadFile(r.FS, name)
	if err == nil {
		r.files = append(r.files, filepath.Join(mount, name))
	}
	return content, err
}

// filesRead returns the files that one of Actuary's readings takes, so that the bare loop has the same.
func filesRead(b *testing.B, isOurs func(uid string) bool) []string {
	files := &recorder{FS: os.DirFS(mount)}
	cgroups := hierarchy.OpenFS(files)
	// The first reading also searches for kubepods.
	for range 2 {
		files.files = nil
		_, err := cgroups.Read(isOurs)
		must(b, err)
	}
	return files.files
}

// compareReads takes turns between three ways to read every cgroup, and reports the medians.
func compareReads(b *testing.B, pods []*corev1.Pod) {
	isOurs := func(uid string) bool { return uid == string(pods[0].UID) }
	dirs := listCgroups(b)
	files := filesRead(b, isOurs)
	cgroups := hierarchy.Open(mount)
	buffer := make([]byte, 128)
	ways := []func(){
		func() {
			tree, err := cgroups.Read(isOurs)
			if must(b, err); len(tree.Pods) != len(pods) {
				b.Fatalf("read %d pods", len(tree.Pods))
			}
		},
		func() {
			for _, file := range files {
				fd, err := syscall.Open(file, syscall.O_RDONLY, 0)
				if err == nil {
					_, err = syscall.Read(fd, buffer)
				}
				if syscall.Close(fd) != nil || err != nil {
					b.Fatal(file, err)
				}
			}
		},
		func() {
			for _, dir := range dirs {
				if spec, err := common.GetSpec(map[string]string{"": dir}, machine{}, false, false); err != nil || !spec.HasMemory {
					b.Fatal(dir, err)
				}
			}
		},
	}
	const rounds = 15
	var times [3][]time.Duration
	for range rounds {
		for i, read := range ways {
			start := time.Now()
			read()
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(way int) float64 { return slices.Sorted(slices.Values(times[way]))[rounds/2].Seconds() }
	b.Logf("%d cgroups, %d files: %.0f ms, the bare loop %.0f ms, GetSpec %.0f ms", len(dirs), len(files), 1000*median(0), 1000*median(1), 1000*median(2))
	b.ReportMetric(median(0)/median(1), "read/bare")
	b.ReportMetric(median(0)/median(2), "read/GetSpec")
}
