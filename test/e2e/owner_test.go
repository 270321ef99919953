//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestOwner resizes a Deployment's pods, and follows that as a user who has only the role view in their namespace.
func TestOwner(t *testing.T) {
	s := begin(t)
	owner := s.viewer()
	names := s.startDeployment()
	timeout := "--timeout=" + patience.String()

	// The runtime stalls on one pod, so there is a time in which the spec is new and the kernel is not.
	mend := s.breakUpdates(names[1], stallUpdates)
	for _, name := range names {
		s.resize(name, larger)
	}
	returned := make(chan outcome, 1)
	go func() { returned <- owner.kubectl("actuary", "wait", "deploy/web", timeout) }()
	s.await("the runtime to stall", func(ctx context.Context) error {
		_, err := cluster.Run(ctx, nil, "ls "+faultDir+"/stalled-*")
		return err
	})
	s.assertMemoryLimit(names[1], 128)
	owner.expect(1, "Timed out", "actuary", "wait", "deploy/web", "--timeout=3s")
	owner.expect(1, "timed out", "wait", "--for=condition=actuary/Enforced", "pod/"+names[1], "--timeout=3s")
	if len(returned) > 0 {
		t.Fatalf("wait returned while the kernel had the old size: %v", <-returned)
	}
	mend()
	owner.check(<-returned, 0, "Enforced: the kernel enforces the spec of 2 of 2 pods")
	for _, name := range names {
		s.assertMemoryLimit(name, 256)
	}
	owner.expect(0, "condition met", "wait", "--for=condition=actuary/Enforced", "pod", "--selector=app=web", "--timeout=0")

	// The runtime reports an update that it does not make.
	mend = s.breakUpdates(names[0], ignoreUpdates)
	for _, name := range names {
		s.resize(name, "100m/900m 64Mi/384Mi")
	}
	const fault = `memory.limit is allocated as 384Mi, but .* 256Mi.* Cause: .*runtime.* Next: \S`
	owner.expect(1, "KernelMismatch .*"+fault+".* Failed: ", "actuary", "wait", "deploy/web", timeout)
	s.assertMemoryLimit(names[0], 256)
	owner.expect(1, "Role actuary-diagnose .* Drift: default/"+names[0]+" .*"+fault, "actuary", "explain", "deploy/web")
	owner.expect(0, names[0]+" Drift KernelMismatch", "actuary", "pods")

	// An administrator sees the kernel's own figures, and repairs the container from the laptop.
	admin := s.userWith(cluster.Kubeconfig())
	admin.expect(1, `RUNTIME KERNEL .* \[256Mi\]`, "actuary", "explain", "deploy/web")
	admin.expect(1, `KernelMismatch default/\S+ app critical memory.limit is 256Mi, not 384Mi`, "actuary", "verify", "--node", cluster.node.Name)
	mend()
	admin.expect(1, "Planned", "actuary", "reassert", names[0])
	s.assertMemoryLimit(names[0], 256)
	admin.expect(0, "Repaired", "actuary", "reassert", names[0], "--yes", timeout)
	s.assertMemoryLimit(names[0], 384)
	owner.expect(0, "condition met", "wait", "--for=condition=actuary/Enforced", "pod", "--selector=app=web", timeout)
}

// assertMemoryLimit reads the limit from the node's cgroup files, with none of the product's code.
func (s *scenario) assertMemoryLimit(name string, mebibytes actuals.Bytes) {
	s.Helper()
	if got := s.kernel().effective(s.containerID(name)).Memory; got != actuals.Of(mebibytes<<20) {
		s.Fatalf("the kernel limits %s to %s, want %dMi", name, got, mebibytes)
	}
}

// startDeployment returns the names of the two running pods of the Deployment web.
func (s *scenario) startDeployment() (names []string) {
	s.Helper()
	pod := fixture.Pod("web", usual)
	deployment := &appsv1.Deployment{ObjectMeta: pod.ObjectMeta}
	deployment.Spec.Replicas = new(int32(2))
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: pod.Labels}
	deployment.Spec.Template.Labels = pod.Labels
	deployment.Spec.Template.Spec = pod.Spec
	_, err := cluster.client.AppsV1().Deployments(pod.Namespace).Create(s.ctx, deployment, metav1.CreateOptions{})
	s.must(err)
	s.Cleanup(func() { s.kubectl("delete", "deployment", "web") })
	s.await("the Deployment's pods", func(context.Context) error {
		if names = strings.Fields(s.kubectl("get", "pods", "--selector=app=web", "--output=jsonpath={.items[*].metadata.name}")); len(names) != 2 {
			return fmt.Errorf("it has %v", names)
		}
		return nil
	})
	for _, name := range names {
		s.awaitSettled(name)
	}
	return names
}

// user runs the real kubectl, with the program on its path as a plugin.
type user struct {
	*scenario
	env []string
}

func (s *scenario) userWith(kubeconfig string) user {
	s.Helper()
	dir := s.TempDir()
	program, err := filepath.Abs(filepath.Join(*built, "actuary"))
	s.must(errors.Join(err, os.Symlink(program, filepath.Join(dir, "kubectl-actuary"))))
	return user{scenario: s, env: []string{"PATH=" + dir, "HOME=" + dir, "KUBECONFIG=" + kubeconfig}}
}

// viewer returns a user with the built-in role view in the default namespace.
func (s *scenario) viewer() user {
	s.Helper()
	return s.accountWith("view")
}

// accountWith returns a user with one ClusterRole, in the default namespace.
func (s *scenario) accountWith(role string) user {
	s.Helper()
	s.kubectl("create", "serviceaccount", "owner")
	s.kubectl("create", "rolebinding", "owner", "--clusterrole="+role, "--serviceaccount=default:owner")
	s.Cleanup(func() { s.kubectl("delete", "serviceaccount/owner", "rolebinding/owner") })
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig())
	s.must(err)
	file := filepath.Join(s.TempDir(), "kubeconfig")
	token := strings.TrimSpace(s.kubectl("create", "token", "owner"))
	s.must(os.WriteFile(file, []byte(controlplane.Kubeconfig(config, token)), 0o600))
	viewer := s.userWith(file)
	viewer.expect(1, "Forbidden", "get", "nodes")
	return viewer
}

// outcome is all that a command printed, and its exit status.
type outcome struct {
	text   string
	status int
}

func (u user) kubectl(args ...string) outcome {
	cmd := exec.CommandContext(u.ctx, cluster.programs["kubectl"], args...)
	cmd.Env = u.env
	out, _ := cmd.CombinedOutput()
	return outcome{fmt.Sprintf("$ kubectl %s\n%s", strings.Join(args, " "), out), cmd.ProcessState.ExitCode()}
}

func (u user) expect(status int, pattern string, args ...string) {
	u.Helper()
	u.check(u.kubectl(args...), status, pattern)
}

func (u user) check(got outcome, status int, pattern string) {
	u.Helper()
	u.Log(got.text)
	if got.status != status || !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(got.text), " ")) {
		u.Errorf("the exit status is %d; want %d and %q", got.status, status, pattern)
	}
}
