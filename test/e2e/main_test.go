//go:build e2e

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const (
	agentNamespace = "actuary"
	agentSelector  = "app.kubernetes.io/component=agent"
)

var (
	artifacts = flag.String("artifacts", "artifacts", "where logs and a snapshot go when a test fails")
	built     = flag.String("built", "bin", "where the Makefile put the programs and images")
	record    = flag.String("record", "", "a directory to save snapshots of the node in, for the fast tests")
	claims    = flag.String("claims", "", "an empty directory that the nodes of one run share, so that each test runs on one of them")
	installs  = flag.Bool("install", true, "install Actuary first; TestWithoutAgent alone can run without, on a node that has never had it")

	// patience is the deadline of each wait. An emulated node can take minutes to start ten pods.
	patience time.Duration

	cluster *suite
)

// suite is the cluster under test.
type suite struct {
	backend
	client   *kubernetes.Clientset
	node     *corev1.Node
	checkout string
	programs tools.Paths
}

func TestMain(m *testing.M) {
	flag.DurationVar(&patience, "patience", 8*time.Minute, "the deadline of each wait")
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctx := context.Background()
	var err error
	if cluster, err = connect(ctx); err != nil {
		log.Fatal(err)
	}
	if err := cluster.setUp(ctx); err != nil {
		cluster.saveArtifacts(ctx, "setup")
		log.Fatal(err)
	}
	m.Run()
}

func connect(ctx context.Context) (*suite, error) {
	b, err := chooseBackend()
	if err != nil {
		return nil, err
	}
	s := &suite{backend: b}
	config, err := clientcmd.BuildConfigFromFlags("", b.Kubeconfig())
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	if s.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil || len(nodes.Items) != 1 {
		return nil, errors.Join(err, errors.New("the suite needs a cluster of one node"))
	}
	s.node = &nodes.Items[0]
	if s.checkout, err = tools.Checkout(); err != nil {
		return nil, err
	}
	s.programs, err = tools.AllGo(ctx, "kubectl", "helm")
	return s, err
}

func (s *suite) setUp(ctx context.Context) error {
	info := s.node.Status.NodeInfo
	log.Printf("node %s: kubelet %s, %s, Linux %s", s.node.Name, info.KubeletVersion, info.ContainerRuntimeVersion, info.KernelVersion)
	if _, err := s.Run(ctx, strings.NewReader(ociWrapper), installOCIWrapper); err != nil || !*installs {
		return err
	}
	for _, name := range []string{"workload", "actuary"} {
		if err := s.LoadImage(ctx, filepath.Join(*built, name+".tar")); err != nil {
			return err
		}
	}
	// On a node that has run the suite before, the image has the same name and other programs.
	if _, err := s.kubectl(ctx, "delete", "pods", "--namespace", agentNamespace, "--all"); err != nil {
		return err
	}
	if err := s.install(ctx); err != nil {
		return err
	}
	// The programs for running on the node itself are the very ones that the image has.
	_, err := s.Run(ctx, nil, `cp --remove-destination "/proc/$(pgrep --newest --full '^(/usr/local/bin/)?actuary-agent --')"/root/usr/local/bin/actuary* /usr/local/bin/`)
	log.Printf("%s is installed", image.Agent)
	return err
}

// install applies the chart's objects as they are for this cluster's version, and waits until the agent has published.
func (s *suite) install(ctx context.Context, values ...string) error {
	version, err := s.client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	args := []string{"template", "actuary", filepath.Join(s.checkout, "deploy", "chart"), "--namespace", agentNamespace, "--no-hooks", "--kube-version", version.GitVersion}
	// These are the objects of the plain manifests, which have no test.
	for _, value := range append(values, "test.enabled=false") {
		args = append(args, "--set", value)
	}
	objects, err := process.Pipe(ctx, nil, s.programs["helm"], args...)
	if err != nil {
		return err
	}
	// Validation would fetch the OpenAPI document, which takes an emulated API server minutes to make.
	_, err = process.Pipe(ctx, strings.NewReader(objects), s.programs["kubectl"], "--kubeconfig", s.Kubeconfig(), "apply", "--validate=false",
		"--filename", filepath.Join(s.checkout, "deploy", "manifests", "namespace.yaml"), "--filename", "-")
	if err != nil {
		return err
	}
	return s.awaitAgent(ctx)
}

func (s *suite) awaitAgent(ctx context.Context) error {
	// An agent that cannot see the cgroups is never ready.
	if !isCgroupV1() {
		if _, err := s.kubectl(ctx, "rollout", "status", "--namespace", agentNamespace, "daemonset/actuary", "--timeout", patience.String()); err != nil {
			return err
		}
	}
	return wait.For(ctx, patience, "the agent to publish", func(ctx context.Context) error {
		_, err := s.published(ctx)
		return err
	})
}

func isCgroupV1() bool { return os.Getenv("TESTNODE_PROFILE") == "cgroup-v1" }

// podsHaveSwap goes by the profile: a kind node shows its host's swap, but gives pods none.
func podsHaveSwap() bool { return strings.HasSuffix(os.Getenv("TESTNODE_PROFILE"), "-swap") }

func (s *suite) published(ctx context.Context) (*actuals.Actuals, error) {
	node, err := s.client.CoreV1().Nodes().Get(ctx, s.node.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return actuals.Read(node, time.Now())
}

func (s *suite) kubectl(ctx context.Context, args ...string) (string, error) {
	return process.Pipe(ctx, nil, s.programs["kubectl"], append([]string{"--kubeconfig", s.Kubeconfig()}, args...)...)
}

// saveArtifacts keeps what it can: whatever failed may be what it asks.
func (s *suite) saveArtifacts(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	text := func(out string, err error) string {
		if err != nil {
			return fmt.Sprintf("%s\n%v\n", out, err)
		}
		return out
	}
	snapshot, _ := s.Run(ctx, nil, "actuary snapshot -f -")
	dir := filepath.Join(*artifacts, os.Getenv("TESTNODE_PROFILE"), name)
	err := tools.WriteFiles(dir, map[string]string{
		"snapshot.tar.gz": snapshot,
		"agent.log":       text(s.kubectl(ctx, "logs", "--namespace", agentNamespace, "--selector", agentSelector, "--all-containers", "--tail=-1")),
		"objects.yaml":    text(s.kubectl(ctx, "get", "nodes,pods,events", "--all-namespaces", "--output=yaml")),
		"journal.log":     text(s.Run(ctx, nil, "journalctl --lines 3000 --unit kubelet --unit containerd")),
	})
	log.Printf("saved logs and a snapshot in %s (error: %v)", dir, err)
}
