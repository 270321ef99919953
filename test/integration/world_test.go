package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const (
	patience              = 3 * time.Minute
	mi                    = 1 << 20
	usual    fixture.Size = "100m/500m 64Mi/128Mi"
	secret                = "hunter2-planted"
	// lag is longer than the agent gathers events for, so that it sees each state in between on any machine.
	lag = 250 * time.Millisecond
)

var worlds atomic.Int32

// world is one test's node and namespace, which have the same name, and its way to the API server.
type world struct {
	testing.TB
	node  *fakenode.Node
	proxy *proxy
	// self is the agent's own pod, and kubeconfig has a token that is bound to it.
	self       *corev1.Pod
	kubeconfig string
	// host is a loopback address of its own, so that no other test, and hardly another run, can take a port before the agent does.
	host net.IP
	// address is where the agent listens, if it does.
	address string
	// env is added to the environment of each command.
	env []string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	w := newSerialWorld(t)
	w.node.Lag = lag
	return w
}

// neighbour returns another node.
func (w *world) neighbour() *world { return newSerialWorld(w.TB) }

func newSerialWorld(t testing.TB) *world {
	t.Helper()
	number := 1 + worlds.Add(1)
	name := fmt.Sprint("node-", number)
	w := &world{TB: t, proxy: newProxy(t), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), host: net.IPv4(127, byte(1+os.Getpid()%250), byte(number>>8), byte(number))}
	w.must(newNamespace(t.Context(), name))
	var err error
	w.node, err = fakenode.Attach(t.Context(), plane.Client, name)
	w.must(err)
	w.must(w.node.Register(t.Context()))
	t.Cleanup(w.node.Stop)

	self := fixture.Pod(name, "10m/100m 32Mi/64Mi")
	self.Namespace = agentNamespace
	self.Spec.ServiceAccountName = "actuary"
	self.Labels["app.kubernetes.io/name"] = "actuary"
	w.self, err = w.node.Run(t.Context(), self)
	w.must(err)
	w.must(os.WriteFile(w.kubeconfig, []byte(controlplane.Kubeconfig(w.proxy.config(), w.token())), 0o600))
	return w
}

// token returns one such as kubelet would mount in the agent's pod.
func (w *world) token() string {
	w.Helper()
	token, err := plane.TokenOf(w.Context(), w.self)
	w.must(err)
	return token
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// run runs a pod with a secret in each place where pods have them.
func (w *world) run(name string, size fixture.Size, edits ...func(*corev1.Pod)) *corev1.Pod {
	w.Helper()
	pod := fixture.Pod(name, size, fixture.Args(secret))
	pod.Namespace = w.node.Name
	pod.Annotations = map[string]string{"example.com/token": secret}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
	for _, edit := range edits {
		edit(pod)
	}
	pod, err := w.node.Run(w.Context(), pod)
	w.must(err)
	return pod
}

func (w *world) command(args ...string) *exec.Cmd { return w.commandOf(program, args...) }

func (w *world) commandOf(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.WithoutCancel(w.Context()), program, args...)
	cmd.Env = []string{
		"GORACE=atexit_sleep_ms=0 halt_on_error=1", "KUBECONFIG=" + w.kubeconfig, "KUBECACHEDIR=" + filepath.Join(filepath.Dir(w.kubeconfig), "cache"),
		"NODE_NAME=" + w.node.Name, "POD_NAME=" + w.self.Name, "POD_NAMESPACE=" + agentNamespace,
	}
	cmd.Env = append(cmd.Env, w.env...)
	return cmd
}

// cli runs a command to its end, and returns all that it printed and its exit status.
func (w *world) cli(args ...string) (string, int) {
	cmd := w.command(args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// startAgent starts the daemon. When the test ends it must stop cleanly, and have logged no secret.
func (w *world) startAgent(args ...string) *process.Daemon {
	w.Helper()
	args = append([]string{"--host-root", w.node.Root, "--interval", "1s"}, args...)
	daemon, err := process.Start(w.commandOf(agentProgram, args...), filepath.Join(w.TempDir(), "agent.log"))
	w.must(err)
	w.Cleanup(func() {
		if status := daemon.Signal(syscall.SIGTERM); status > 0 || w.Failed() || strings.Contains(daemon.Log(), secret) {
			w.Errorf("the agent ended with status %d:\n%s", status, daemon.Log())
		}
	})
	return daemon
}

func (w *world) await(what string, condition func(context.Context) error) {
	w.Helper()
	w.must(wait.For(w.Context(), patience, what, condition))
}

func (w *world) object() *corev1.Node {
	w.Helper()
	node, err := plane.Client.CoreV1().Nodes().Get(w.Context(), w.node.Name, metav1.GetOptions{})
	w.must(err)
	return node
}

func (w *world) patchNode(patch string) {
	w.Helper()
	_, err := plane.Client.CoreV1().Nodes().Patch(w.Context(), w.node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	w.must(err)
}

func (w *world) awaitState(state actuals.State) (published *actuals.Actuals) {
	w.Helper()
	w.await("the state "+string(state), func(context.Context) (err error) {
		node := w.object()
		if published, err = actuals.Read(node, time.Now()); err == nil && (published.State != state || node.Annotations[actuals.StateKey] != string(state)) {
			err = errors.New(node.Annotations[actuals.ActualsKey])
		}
		return err
	})
	annotation, err := jsonschema.UnmarshalJSON(strings.NewReader(w.object().Annotations[actuals.ActualsKey]))
	w.must(errors.Join(err, schema.Validate(annotation)))
	return published
}

func (w *world) awaitLog(daemon *process.Daemon, text string) {
	w.Helper()
	w.await("the log to say "+text, func(context.Context) error {
		if strings.Contains(daemon.Log(), text) {
			return nil
		}
		return errors.Join(daemon.Alive(), errors.New(daemon.Log()))
	})
}

// awaitPasses waits until the agent has made a few more passes. Each starts with one of these calls.
func (w *world) awaitPasses(count int) {
	w.Helper()
	passes := func() int { calls := w.node.Runtime.Calls(); return calls["Version"] + calls[fakenode.ListAll] }
	target := passes() + count
	w.await("more passes", func(context.Context) error {
		if passes() < target {
			return errors.New("too few")
		}
		return nil
	})
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}
