package cadvisor_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/plugin/cadvisor"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
)

// fakeCluster has one node. Its clock starts at the time of a recording.
type fakeCluster struct {
	node   *corev1.Node
	pods   []*corev1.Pod
	config cluster.KubeletConfig
	// reply gives the metrics, some time after the check began.
	reply func(elapsed time.Duration) (io.Reader, error)
	// isConfined has a list of all namespaces refused.
	isConfined bool

	recordedAt, startedAt time.Time
	scrapes, lists        int
}

func clusterOf(reading *observation.Reading, metrics string) *fakeCluster {
	c := &fakeCluster{node: reading.Node.DeepCopy(), recordedAt: reading.At}
	for _, pod := range reading.Pods {
		if pod.Object != nil {
			c.pods = append(c.pods, pod.Object.DeepCopy())
		}
	}
	c.serve(func(time.Duration) string { return metrics })
	return c
}

func (c *fakeCluster) serve(metrics func(elapsed time.Duration) string) {
	c.reply = func(elapsed time.Duration) (io.Reader, error) { return strings.NewReader(metrics(elapsed)), nil }
}

func (c *fakeCluster) Now() time.Time { return c.recordedAt.Add(time.Since(c.startedAt)) }

func (c *fakeCluster) KubeletMetrics(context.Context, string) (io.ReadCloser, error) {
	c.scrapes++
	reply, err := c.reply(time.Since(c.startedAt))
	return io.NopCloser(reply), err
}

func (c *fakeCluster) KubeletConfig(context.Context, string) (cluster.KubeletConfig, error) {
	return c.config, nil
}

func (c *fakeCluster) PodsOn(_ context.Context, _, namespace string) ([]*corev1.Pod, error) {
	c.lists++
	if c.isConfined && namespace == "" {
		return nil, apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
	}
	return slices.DeleteFunc(slices.Clone(c.pods), func(pod *corev1.Pod) bool { return namespace != "" && pod.Namespace != namespace }), nil
}

func (c *fakeCluster) fCtr() *corev1.Pod {
	return c.pods[slices.IndexFunc(c.pods, func(pod *corev1.Pod) bool { return pod.Name == "f-ctr" })]
}

func pause(_ context.Context, length time.Duration) error {
	time.Sleep(length)
	return nil
}

// check runs on a clock that does not wait, and returns how long the check took by that.
func (c *fakeCluster) check(t *testing.T, request cadvisor.Request) (result *report.Report, took time.Duration, err error) {
	t.Helper()
	request.Node = c.node
	synctest.Test(t, func(t *testing.T) {
		c.startedAt = time.Now()
		var checked cadvisor.Checked
		if checked, err = (cadvisor.Checker{Cluster: c, Pause: pause}).Check(t.Context(), request); err == nil {
			result = checked.Report()
		}
		took = time.Since(c.startedAt)
	})
	return result, took, err
}

func (c *fakeCluster) mustCheck(t *testing.T, request cadvisor.Request) (*report.Report, time.Duration) {
	t.Helper()
	result, took, err := c.check(t, request)
	if err != nil {
		t.Fatal(err)
	}
	return result, took
}

// fiveFaults returns what a real kubelet 1.37.2 served for a node with five faults, and a snapshot of the same minute.
func fiveFaults(t *testing.T) (metrics string, recorded *observation.Reading) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	packed, err := os.ReadFile("testdata/five-faults.tar.gz")
	must(err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	must(err)
	for archive := tar.NewReader(unpacked); metrics == "" || recorded == nil; {
		header, err := archive.Next()
		must(err)
		switch header.Name {
		case "cadvisor.txt":
			text, err := io.ReadAll(archive)
			must(err)
			metrics = string(text)
		case "snapshot.tar.gz":
			node, err := snapshot.Read(archive, "")
			must(err)
			recorded = node.Observation
		}
	}
	return metrics, recorded
}

func alarmsOf(result *report.Report) []string {
	var alarms []string
	for _, f := range result.Findings {
		if f.IsAlarm() {
			alarms = append(alarms, strings.Join(strings.Fields(fmt.Sprintln(f.Pod, f.Container, f.Reason, f.Field, f.Expected, f.Actual)), " "))
		}
	}
	return slices.Sorted(slices.Values(alarms))
}

// set replaces the value of a series, for the cgroups whose labels match a pattern.
func set(metrics, series, labels, value string) string {
	return regexp.MustCompile(`(?m)^(`+series+`\{.*`+labels+`.*\}) \S+`).ReplaceAllString(metrics, "$1 "+value)
}

func without(metrics, pattern string) string {
	return regexp.MustCompile(`(?m)^.*`+pattern+`.*\n`).ReplaceAllString(metrics, "")
}

// healthy is the real node with its faults taken out.
func healthy(t *testing.T) (string, *observation.Reading) {
	metrics, recorded := fiveFaults(t)
	// The container of f-cri has no label but its path.
	for _, labels := range []string{`container="app"`, "cri-containerd-cba6444e", `pod[0-9a-f_]+\.slice"`} {
		metrics = set(metrics, "container_spec_memory_limit_bytes", labels, "2.68435456e+08")
		metrics = set(metrics, "container_spec_cpu_quota", labels, "50000")
	}
	for _, pod := range recorded.Pods {
		if pod.Object != nil && pod.Object.Name == "f-cri" {
			pod.Object.Status.ContainerStatuses[0].Resources = &pod.Object.Spec.Containers[0].Resources
		}
	}
	return metrics, recorded
}

const appOfFCtr = `container="app".*pod="f-ctr"`

func TestARealKubeletShowsTheKernelsValues(t *testing.T) {
	metrics, recorded := fiveFaults(t)
	c := clusterOf(recorded, metrics)
	result, _ := c.mustCheck(t, cadvisor.Request{})
	want := []string{
		"f-cri app KernelMismatch memory.limit 256Mi 96Mi",
		"f-ctr app KernelMismatch memory.limit 256Mi 64Mi",
		"f-pod PodCgroupMismatch memory.limit 256Mi 48Mi",
		"f-two PodCgroupMismatch memory.limit 256Mi 80Mi",
		"f-two app KernelMismatch cpu.limit 500m 100m",
	}
	if diff := cmp.Diff(want, alarmsOf(result)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if result.Source != report.FromKubelet || !slices.Equal(result.Unreadable, []actuals.Layer{actuals.LayerRuntime}) || c.scrapes < 2 {
		t.Errorf("source %q, unreadable %v, after %d readings", result.Source, result.Unreadable, c.scrapes)
	}
	if result.Coverage != (actuals.Coverage{Running: 5, Checked: 5}) || result.NodeInfo.PageSize != 4096 {
		t.Errorf("coverage %+v, page size %d", result.Coverage, result.NodeInfo.PageSize)
	}
	for _, pod := range result.Pods {
		got := pod.Containers[0].Cgroup
		inKernel := recorded.Cgroups.Pods[string(pod.UID)].Containers[pod.Containers[0].ID]
		if got.CPUWeight != inKernel.CPUWeight.String() || got.CPUMax != inKernel.CPUMax.String() || got.MemoryMax != inKernel.MemoryMax.String() {
			t.Errorf("%s has %+v, and the kernel %+v", pod.Name, got, inKernel)
		}
		if used := got.Evidence; used == nil || used.MemoryUsage == 0 || used.CPU.UsedMicroseconds == 0 || !used.CPU.HasPressure {
			t.Errorf("%s has the usage %+v", pod.Name, used)
		}
	}
}

func TestADifferenceMustSurviveASecondReading(t *testing.T) {
	metrics, recorded := healthy(t)
	c := clusterOf(recorded, metrics)
	c.serve(func(elapsed time.Duration) string {
		if elapsed == 0 {
			return set(metrics, "container_spec_memory_limit_bytes", appOfFCtr, "4096")
		}
		return metrics
	})
	if result, _ := c.mustCheck(t, cadvisor.Request{}); result.State != actuals.OK || c.scrapes != 2 {
		t.Errorf("%s after %d readings: %v", result.State, c.scrapes, alarmsOf(result))
	}
}

func TestListedPodsAreTrustedOnlyWhereTheyAgree(t *testing.T) {
	metrics, recorded := healthy(t)
	c := clusterOf(recorded, metrics)
	listed := c.fCtr().DeepCopy()
	request := cadvisor.Request{Pods: []*corev1.Pod{listed}, TrustsPods: true}
	result, _ := c.mustCheck(t, request)
	if len(result.Pods) != 1 || !result.Pods[0].Enforced || result.State != actuals.OK || c.lists != 0 || c.scrapes != 1 {
		t.Errorf("%d pods, %v, after %d lists and %d readings", len(result.Pods), alarmsOf(result), c.lists, c.scrapes)
	}

	// The pod has been restarted since it was listed.
	listed.Status.ContainerStatuses[0].ContainerID = "containerd://earlier"
	if result, took := c.mustCheck(t, request); result.State != actuals.OK || c.lists != 1 || took > 0 {
		t.Errorf("%v, after %d lists and %s", alarmsOf(result), c.lists, took)
	}
}

func TestPodsThatMayNotBeListedAreNoOrphans(t *testing.T) {
	metrics, recorded := healthy(t)
	c := clusterOf(recorded, metrics)
	c.isConfined = true
	c.fCtr().Namespace = "mine"
	result, _ := c.mustCheck(t, cadvisor.Request{Pods: []*corev1.Pod{c.fCtr()}})
	if len(result.Pods) != 1 || result.State != actuals.OK {
		t.Errorf("%d pods: %v", len(result.Pods), alarmsOf(result))
	}
}

func TestAnOrphanMustOutlastTheOldestSample(t *testing.T) {
	metrics, recorded := healthy(t)
	for emptiedAfter, want := range map[time.Duration]actuals.State{29 * time.Second: actuals.OK, time.Hour: actuals.Drift} {
		c := clusterOf(recorded, metrics)
		c.pods = slices.DeleteFunc(c.pods, func(pod *corev1.Pod) bool { return pod.Name == "f-ctr" })
		c.serve(func(elapsed time.Duration) string {
			if elapsed < emptiedAfter {
				return metrics
			}
			return without(metrics, `\.scope.*pod="f-ctr"`)
		})
		if result, took := c.mustCheck(t, cadvisor.Request{}); result.State != want || took > 45*time.Second {
			t.Errorf("emptied after %s: %s after %s, want %s", emptiedAfter, result.State, took, want)
		}
	}
}

func TestAContainerThatKubeletHasYetToNoticeIsUncheckedAndNoAlarm(t *testing.T) {
	metrics, recorded := healthy(t)
	for age, want := range map[time.Duration]actuals.State{time.Minute: actuals.OK, 3 * time.Minute: actuals.Unknown} {
		c := clusterOf(recorded, without(metrics, `\.scope.*pod="f-ctr"`))
		c.recordedAt = c.recordedAt.Add(time.Hour)
		c.fCtr().Status.ContainerStatuses[0].State.Running.StartedAt.Time = c.recordedAt.Add(-age)
		result, _ := c.mustCheck(t, cadvisor.Request{})
		own := verdict.PodResult{UID: c.fCtr().UID}.WithReading(verdict.Reading{Report: result})
		if result.State != want || own.State != actuals.Unknown || result.Coverage.Checked != result.Coverage.Running-1 {
			t.Errorf("%s after its start: %s with %+v, want %s", age, result.State, result.Coverage, want)
		}
	}
}

func TestAReportAndItsUsageGoByTheNodesClock(t *testing.T) {
	metrics, recorded := healthy(t)
	c := clusterOf(recorded, metrics)
	c.recordedAt = c.recordedAt.Add(time.Hour)
	result, _ := c.mustCheck(t, cadvisor.Request{})
	for _, pod := range result.Pods {
		if age := result.ObservedAt.Sub(pod.Cgroup.Evidence.CPU.At); age <= 0 || age > cadvisor.SampleInterval {
			t.Errorf("the usage of %s is %s old", pod.Name, age)
		}
	}
}

func TestAMissingQuotaIsJudgedByTheConfiguration(t *testing.T) {
	metrics, recorded := healthy(t)
	metrics = without(metrics, `container_spec_cpu_quota.*`+appOfFCtr)
	for name, c := range map[string]struct {
		config cluster.KubeletConfig
		want   actuals.Reason
	}{
		"hidden":    {cluster.KubeletConfig{}, actuals.Unverifiable},
		"static":    {cluster.KubeletConfig{CPUManagerPolicy: "static"}, actuals.Unverifiable},
		"none":      {cluster.KubeletConfig{CPUManagerPolicy: "none"}, actuals.KernelMismatch},
		"no quotas": {cluster.KubeletConfig{CPUManagerPolicy: "none", CPUCFSQuota: new(false)}, actuals.QuotaDisabled},
	} {
		node := clusterOf(recorded, metrics)
		node.config = c.config
		pod := node.fCtr()
		pod.Status.QOSClass = corev1.PodQOSGuaranteed
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = actuals.Millicores(1000).Quantity()
		result, _ := node.mustCheck(t, cadvisor.Request{})
		i := slices.IndexFunc(result.Findings, func(f report.Finding) bool { return f.Container == "app" && f.Field == report.CPULimit })
		if i < 0 || result.Findings[i].Reason != c.want {
			t.Errorf("%s: want %s in %+v", name, c.want, result.Findings)
		}
	}
}

// endless repeats a line.
type endless string

func (e endless) Read(buffer []byte) (int, error) { return copy(buffer, e), nil }

func TestWhatCannotBeCheckedHasAReason(t *testing.T) {
	metrics, recorded := healthy(t)
	replies := func(reply io.Reader, err error) func(*fakeCluster) {
		return func(c *fakeCluster) { c.reply = func(time.Duration) (io.Reader, error) { return reply, err } }
	}
	serves := func(text string) func(*fakeCluster) { return replies(strings.NewReader(text), nil) }
	var crowd strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&crowd, "container_processes{id=\"/%d\"} 1\n", i)
	}
	for name, c := range map[string]struct {
		setUp func(*fakeCluster)
		want  actuals.Reason
	}{
		"forbidden":    {replies(nil, apierrors.NewForbidden(corev1.Resource("nodes"), "n", errors.New("no"))), cadvisor.Refused},
		"timed out":    {replies(nil, context.DeadlineExceeded), cadvisor.Unreachable},
		"broken off":   {replies(io.MultiReader(strings.NewReader(metrics), iotest.ErrReader(io.ErrUnexpectedEOF)), nil), cadvisor.Unreachable},
		"endless":      {replies(endless(strings.Repeat("# filler", 100)+"\n"), nil), cadvisor.BadReply},
		"endless line": {replies(endless("x"), nil), cadvisor.BadReply},
		"many cgroups": {serves(crowd.String()), cadvisor.BadReply},
		"malformed":    {serves(metrics + "container_processes{id=\n"), cadvisor.BadReply},
		"not a number": {serves(set(metrics, "container_spec_cpu_quota", appOfFCtr, "NaN")), cadvisor.BadReply},
		"other shares": {serves(set(metrics, "container_spec_cpu_shares", appOfFCtr, "100")), cadvisor.BadReply},
		"empty":        {serves(""), cadvisor.LacksSeries},
		"a web page":   {serves("<html>Sign in</html>"), cadvisor.LacksSeries},
		"no limits":    {serves(without(metrics, "container_spec_")), cadvisor.LacksSeries},
		"from the CRI": {serves(without(metrics, `container=""`)), cadvisor.LacksSeries},
		"not served":   {replies(nil, apierrors.NewNotFound(corev1.Resource(""), "")), cadvisor.LacksSeries},
		"windows":      {func(c *fakeCluster) { c.node.Status.NodeInfo.OperatingSystem = "windows" }, cadvisor.NotLinux},
		"node has died": {func(c *fakeCluster) {
			c.node.Status.Conditions = []corev1.NodeCondition{{Type: "Ready", Status: "Unknown"}}
		}, cadvisor.Unreachable},
		"cgroup v1": {
			serves(set(set(metrics, "container_spec_cpu_shares", `id="/"`, "1024"), "container_spec_cpu_period", `id="/"`, "100000")), cadvisor.CgroupV1,
		},
	} {
		node := clusterOf(recorded, metrics)
		c.setUp(node)
		if _, _, err := node.check(t, cadvisor.Request{}); err == nil || cadvisor.ReasonOf(err) != c.want {
			t.Errorf("%s: error %v, want %s", name, err, c.want)
		}
	}
}
