package integration

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

const agentNamespace = "actuary"

var (
	plane    controlplane.ControlPlane
	checkout string
	// The two programs are built with the race detector if the tests are.
	program, agentProgram string
	// schema is what each annotation is checked against.
	schema *jsonschema.Schema
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "16")
	flag.Parse()
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "integration")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	programs, err := tools.AllGo(ctx, "etcd", "kube-apiserver")
	if err != nil {
		return err
	}
	if checkout, err = tools.Checkout(); err != nil {
		return err
	}
	if schema, err = jsonschema.NewCompiler().Compile(filepath.Join(checkout, "docs", "actuals.schema.json")); err != nil {
		return err
	}
	program = filepath.Join(dir, "actuary")
	agentProgram = filepath.Join(dir, "actuary-agent")
	if err := errors.Join(build(ctx, program), build(ctx, agentProgram)); err != nil {
		return err
	}
	defer plane.Stop()
	if err := plane.Start(ctx, controlplane.Options{Dir: dir, Programs: programs}); err != nil {
		return err
	}
	if err := install(ctx); err != nil {
		return err
	}
	m.Run()
	return nil
}

// build makes the program in cmd that has the file's name.
func build(ctx context.Context, file string) error {
	pkg := "./cmd/" + filepath.Base(file)
	if hasRaceDetector() {
		return process.Run(ctx, "go", "-C", checkout, "build", "-race", "-o", file, pkg)
	}
	return tools.Build(ctx, pkg, file)
}

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// install applies the chart with holds turned on, as that has the most rights for the policy to confine.
func install(ctx context.Context) error {
	text, err := render(ctx, "--no-hooks", "--set", "hold.against={karpenter,cluster-autoscaler},confineReads=false")
	return errors.Join(err, newNamespace(ctx, agentNamespace), manifests.Apply(ctx, plane.Admin, text))
}

// newNamespace also does the one thing for it that kube-controller-manager would.
func newNamespace(ctx context.Context, name string) error {
	core := plane.Client.CoreV1()
	_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	_, accountErr := core.ServiceAccounts(name).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	return errors.Join(err, accountErr)
}
