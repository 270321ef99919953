package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fixture"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

// installConfined adds the agent's rights under the chart's defaults, for an account named confined. The account of the
// other tests may read all pods, as they also run the plugin with it.
var installConfined = sync.OnceValue(func() error {
	ctx := context.Background()
	args := []string{"--set", "fullnameOverride=confined,hold.against={karpenter}"}
	for _, template := range []string{"rbac", "policy", "policy-condition"} {
		args = append(args, "--show-only", "templates/"+template+".yaml")
	}
	text, err := render(ctx, args...)
	return errors.Join(err, manifests.Apply(ctx, plane.Admin, text))
})

// confine gives the world's agent that account.
func (w *world) confine() {
	w.Helper()
	w.must(installConfined())
	self := fixture.Pod("confined-"+w.node.Name, "10m/100m 32Mi/64Mi")
	self.Namespace = agentNamespace
	self.Spec.ServiceAccountName = "confined"
	var err error
	w.self, err = w.node.Run(w.Context(), self)
	w.must(err)
	w.must(os.WriteFile(w.kubeconfig, []byte(controlplane.Kubeconfig(w.proxy.config(), w.token())), 0o600))
	w.env = append(w.env, "ACTUARY_CONFINE_READS=true")
}

func TestOneNodesTokenCannotReadAnotherNodesPod(t *testing.T) {
	w := newWorld(t)
	other := w.neighbour()
	w.confine()
	ours := w.run("web", usual)
	theirs := other.run("web", usual)
	as := func(node string) *kubernetes.Clientset {
		config := rest.AnonymousClientConfig(plane.Admin)
		config.BearerToken = w.token()
		if node != "" {
			config.Impersonate.UserName = "system:node:" + node
		}
		return kubernetes.NewForConfigOrDie(config)
	}
	ctx := t.Context()
	on := func(node string) metav1.ListOptions {
		return metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}
	}
	w.await("the rights and the policy to take effect", func(context.Context) error {
		own, err := as(w.node.Name).CoreV1().Pods(ours.Namespace).List(ctx, on(w.node.Name))
		if err != nil || len(own.Items) != 1 || w.tryStatus(as(""), theirs, "{}") == nil {
			return errors.Join(err, errors.New("not yet"))
		}
		return nil
	})

	for _, node := range []string{"", w.node.Name, other.node.Name} {
		core := as(node).CoreV1()
		_, getErr := core.Pods(theirs.Namespace).Get(ctx, theirs.Name, metav1.GetOptions{})
		_, listErr := core.Pods("").List(ctx, on(other.node.Name))
		_, listAllErr := core.Pods("").List(ctx, metav1.ListOptions{})
		_, byNameErr := core.Pods(theirs.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + theirs.Name})
		_, watchErr := core.Pods("").Watch(ctx, on(other.node.Name))
		_, secretsErr := core.Secrets(ours.Namespace).List(ctx, metav1.ListOptions{})
		deleteErr := core.Pods(ours.Namespace).Delete(ctx, ours.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
		for i, err := range []error{getErr, listErr, listAllErr, byNameErr, watchErr, secretsErr, deleteErr} {
			if !apierrors.IsForbidden(err) {
				t.Errorf("as node %q, call %d gives %v", node, i, err)
			}
		}
	}
	// The agent's own namespace is where it has the most rights.
	beside := other.run("beside-"+other.node.Name, usual, func(pod *corev1.Pod) { pod.Namespace = agentNamespace })
	for _, pod := range []*corev1.Pod{theirs, beside} {
		for what, request := range writesTo(pod, as("").CoreV1().RESTClient()) {
			answer, err := request.Param("dryRun", metav1.DryRunAll).DoRaw(ctx)
			if err == nil || strings.Contains(fmt.Sprint(string(answer), err), secret) {
				t.Errorf("%s of %s gives %s (error: %v)", what, pod.Name, answer, err)
			}
		}
	}
}

// writesTo returns writes that name a pod and know nothing else of it. Most are bad, as a refusal can quote the pod.
func writesTo(pod *corev1.Pod, client rest.Interface) map[string]*rest.Request {
	object := func(rest string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, %s}`, pod.Name, rest)
	}
	requests := map[string]*rest.Request{}
	for what, body := range map[string]string{
		"nothing":       object(`"status": {}`),
		"a wrong type":  object(`"status": {"phase": 1}`),
		"a wrong value": object(`"status": {"podIPs": [{"ip": "none"}], "qosClass": "BestEffort"}`),
		"another spec":  object(`"spec": {"containers": [{"name": "app", "image": "other"}]}`),
	} {
		for method, contentType := range map[string]string{http.MethodPut: "application/json", http.MethodPatch: string(types.MergePatchType)} {
			for _, subresource := range [][]string{nil, {"status"}} {
				request := client.Verb(method).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(subresource...)
				requests[fmt.Sprint(method, subresource, " with ", what)] = request.SetHeader("Content-Type", contentType).Body([]byte(body))
			}
		}
	}
	return requests
}

func TestAConfinedAgentFindsAMismatchAndAnOrphan(t *testing.T) {
	w := newWorld(t)
	w.confine()
	wrong := w.run("wrong", usual)
	orphan := w.run("orphan", usual)
	w.startAgent("--pod-conditions=resized")
	w.awaitState(actuals.OK)

	w.must(w.node.SetMemory(wrong, 32*mi))
	w.awaitState(actuals.Drift)
	w.must(plane.Client.CoreV1().Pods(orphan.Namespace).Delete(t.Context(), orphan.Name, *metav1.NewDeleteOptions(0)))
	w.await("the orphan", func(context.Context) error {
		published, err := actuals.Read(w.object(), time.Now())
		if err != nil {
			return err
		}
		if published.State != actuals.Drift {
			return errors.Join(wait.ErrHopeless, errors.New(asJSON(published)))
		}
		if _, isListed := published.Pod(orphan.UID); !isListed || published.Counts[actuals.Orphan] != 1 {
			return errors.New(asJSON(published))
		}
		return nil
	})
	if annotations := asJSON(w.object().Annotations); strings.Contains(annotations, "wrong") || strings.Contains(annotations, "orphan") {
		t.Errorf("a pod is named in %s", annotations)
	}
}

// TestConfineReadsWithTheGateOff has a control plane of its own.
func TestConfineReadsWithTheGateOff(t *testing.T) {
	t.Parallel()
	c := &managedCluster{T: t, chart: filepath.Join(checkout, "deploy", "chart")}
	var err error
	c.programs, err = tools.AllGo(t.Context(), "etcd", "kube-apiserver", "helm")
	c.must(err)
	t.Cleanup(c.plane.Stop)
	c.must(c.plane.Start(t.Context(), controlplane.Options{Dir: t.TempDir(), Programs: c.programs, ServerArgs: []string{"--feature-gates=ConstrainedImpersonation=false"}}))
	c.apply("deploy/manifests/namespace.yaml")
	core := c.plane.Client.CoreV1()
	_, err = core.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: managedNode}}, metav1.CreateOptions{})
	c.must(err)
	c.helm("install", "actuary", c.chart, "--set", "watchdog.enabled=false")

	self := fixture.Pod("agent", usual)
	self.Namespace = agentNamespace
	self.Spec.ServiceAccountName = "actuary"
	self.Spec.NodeName = managedNode
	self, err = core.Pods(agentNamespace).Create(t.Context(), self, metav1.CreateOptions{})
	c.must(err)
	token, err := c.plane.TokenOf(t.Context(), self)
	c.must(err)

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	c.must(os.WriteFile(kubeconfig, []byte(controlplane.Kubeconfig(c.plane.Admin, token)), 0o600))
	w := &world{TB: t}
	agent, err := process.Start(
		exec.CommandContext(t.Context(), agentProgram, "--kubeconfig", kubeconfig, "--node", managedNode, "--confine-reads", "--no-cri", "--host-root", emptyNode(t)),
		filepath.Join(t.TempDir(), "agent.log"))
	c.must(err)
	defer agent.Stop()
	w.await("the agent to name the value", func(ctx context.Context) error {
		node, err := core.Nodes().Get(ctx, managedNode, metav1.GetOptions{})
		if err != nil || node.Annotations[actuals.StateKey] != string(actuals.Unknown) || !strings.Contains(node.Annotations[actuals.ActualsKey], "confineReads=false") {
			return errors.Join(err, fmt.Errorf("%v\n%s", node.Annotations, agent.Log()))
		}
		return nil
	})
}

// emptyNode returns the root of a node that has cgroups and no pods.
func emptyNode(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	if err := tools.WriteFiles(root, map[string]string{"sys/fs/cgroup/cgroup.controllers": "cpu memory", "sys/fs/cgroup/kubepods/cgroup.events": "populated 0"}); err != nil {
		t.Fatal(err)
	}
	return root
}
