package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const managedNode = "managed-1"

// managedCluster is a control plane of its own, with GKE's admission setting, real controllers and one node.
// The test plays the scheduler and kubelet.
type managedCluster struct {
	*testing.T
	plane    controlplane.ControlPlane
	programs tools.Paths
	pods     typedcorev1.PodInterface
	chart    string
}

// TestInstallOnAManagedCluster takes one release through its life with the real Helm. Each step builds on the last.
func TestInstallOnAManagedCluster(t *testing.T) {
	t.Parallel()
	c := newManagedCluster(t)

	c.helm("install", "actuary", c.chart, "--set", "resourceQuota.enabled=false,test.wait=0s")
	c.awaitHelmTest(1, "no agent on 1 of 1 nodes: Error creating: insufficient quota to match these scopes")

	c.helm("upgrade", "actuary", c.chart, "--set", "test.wait=0s,networkPolicy.enabled=true")
	agent := c.awaitPod("agent")
	c.awaitHelmTest(1, "1 of 1 agents are not ready")

	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: agent.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: managedNode}}
	c.must(c.pods.Bind(t.Context(), binding, metav1.CreateOptions{}))
	c.setAgentStatus(agent, corev1.ConditionFalse, `{"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}`)
	c.awaitHelmTest(1, "container agent has not started: ImagePullBackOff: no such image")

	c.setAgentStatus(agent, corev1.ConditionFalse, `{"running": {}}`)
	c.publish(actuals.Unknown, "the node has cgroup v1", time.Hour)
	c.awaitHelmTest(1, managedNode+": the node has cgroup v1")

	c.setAgentStatus(agent, corev1.ConditionTrue, `{"running": {}}`)
	c.publish(actuals.OK, "", -time.Hour)
	c.awaitHelmTest(1, managedNode+": expired")

	// An agent that has found a fault is doing its job.
	c.publish(actuals.Drift, "", time.Hour)
	watchdog := c.awaitPod("watchdog")
	c.setStatus(watchdog, `{"conditions": [{"type": "PodScheduled", "status": "False", "message": "1 node(s) had untolerated taint"}]}`)
	c.awaitHelmTest(1, "the watchdog is not ready, so no verdict can be relied on: pod "+watchdog.Name+": it is not scheduled: 1 node(s) had untolerated taint")
	c.setStatus(watchdog, `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`)
	c.awaitHelmTest(0, "OK: the agent works on 1 node")
	c.annotate(actuals.Actuals{Version: actuals.Version, State: actuals.OK, KubeletIsNewer: true, ValidUntil: time.Now().Add(time.Hour)})
	c.awaitHelmTest(0, "Actuary is older than the cluster")

	c.assertTheTokenIsKept()
	c.assertOpenShiftIsDetected()

	uninstalled := c.startHelm("uninstall", "actuary")
	prune := c.awaitPod("prune")
	// With no kubelet, the pods that Helm has deleted would stay.
	c.must(c.pods.DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component in (agent,watchdog)"}))
	if out, status := c.runPod(prune); status != 0 {
		t.Errorf("prune exits with %d: %s", status, out)
	}
	c.must(<-uninstalled)
	if _, err := c.pods.Get(t.Context(), "actuary-test", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("uninstalling left the test's pod (error: %v)", err)
	}
	quotas, err := c.plane.Client.CoreV1().ResourceQuotas(agentNamespace).List(t.Context(), metav1.ListOptions{})
	if err != nil || len(quotas.Items) > 0 {
		t.Errorf("uninstalling left the quotas %s (error: %v)", asJSON(quotas.Items), err)
	}
}

func newManagedCluster(t *testing.T) *managedCluster {
	t.Helper()
	c := &managedCluster{T: t, chart: filepath.Join(checkout, "deploy", "chart")}
	var err error
	c.programs, err = tools.AllGo(t.Context(), "etcd", "kube-apiserver", "kube-controller-manager", "helm")
	c.must(err)
	admission := filepath.Join(checkout, "test", "integration", "testdata", "gke-admission.yaml")
	options := controlplane.Options{Dir: t.TempDir(), Programs: c.programs, ServerArgs: []string{"--admission-control-config-file=" + admission}}
	t.Cleanup(c.plane.Stop)
	c.must(c.plane.Start(t.Context(), options))
	c.must(c.plane.StartManager(t.Context(), "--controllers=daemonset,deployment,replicaset,job,resourcequota,garbagecollector"))

	core := c.plane.Client.CoreV1()
	c.pods = core.Pods(agentNamespace)
	c.apply("deploy/manifests/namespace.yaml")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: managedNode, Labels: map[string]string{corev1.LabelOSStable: "linux"}}}
	_, err = core.Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	c.must(err)
	return c
}

func (c *managedCluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// startHelm returns a channel that gets Helm's result.
func (c *managedCluster) startHelm(args ...string) <-chan error {
	args = append(args, "--kubeconfig", c.plane.Kubeconfig, "--namespace", agentNamespace, "--timeout", patience.String())
	result := make(chan error, 1)
	go func() { result <- process.Run(c.Context(), c.programs["helm"], args...) }()
	return result
}

func (c *managedCluster) helm(args ...string) {
	c.Helper()
	c.must(<-c.startHelm(args...))
}

// awaitPod returns a pod of one of the chart's components that has not run yet.
func (c *managedCluster) awaitPod(component string) (pod *corev1.Pod) {
	c.Helper()
	options := metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component, FieldSelector: "status.phase=Pending"}
	c.must(wait.For(c.Context(), patience, "a pod of "+component, func(ctx context.Context) error {
		list, err := c.pods.List(ctx, options)
		if err != nil || len(list.Items) == 0 {
			return errors.Join(err, errors.New("there is none"))
		}
		pod = &list.Items[0]
		return nil
	}))
	return pod
}

func (c *managedCluster) setStatus(pod *corev1.Pod, status string) {
	c.Helper()
	_, err := c.pods.Patch(c.Context(), pod.Name, types.MergePatchType, fmt.Appendf(nil, `{"status": %s}`, status), metav1.PatchOptions{}, "status")
	c.must(err)
}

func (c *managedCluster) setAgentStatus(pod *corev1.Pod, ready corev1.ConditionStatus, state string) {
	c.Helper()
	c.setStatus(pod, fmt.Sprintf(`{"conditions": [{"type": "Ready", "status": %q}], "containerStatuses": [{"name": "agent", "state": %s}]}`, ready, state))
}

func (c *managedCluster) publish(state actuals.State, message string, validFor time.Duration) {
	c.Helper()
	c.annotate(actuals.Actuals{Version: actuals.Version, State: state, Message: message, ValidUntil: time.Now().Add(validFor)})
}

func (c *managedCluster) annotate(published actuals.Actuals) {
	c.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, actuals.ActualsKey, asJSON(published))
	_, err := c.plane.Client.CoreV1().Nodes().Patch(c.Context(), managedNode, types.MergePatchType, patch, metav1.PatchOptions{})
	c.must(err)
}

// awaitHelmTest runs `helm test` until its pod prints a text and exits with a status. The controllers may lag the step before.
func (c *managedCluster) awaitHelmTest(wantStatus int, want string) {
	c.Helper()
	c.must(wait.For(c.Context(), patience, "helm test to say "+want, func(context.Context) error {
		tested := c.startHelm("test", "actuary", "--logs")
		out, status := c.runPod(c.awaitPod("test"))
		if err := <-tested; (err == nil) != (status == 0) {
			return errors.Join(wait.ErrHopeless, fmt.Errorf("the pod's exit status %d is not Helm's result", status), err)
		}
		if status != wantStatus || !strings.Contains(out, want) {
			return fmt.Errorf("status %d: %s", status, out)
		}
		return nil
	}))
}

// runPod runs the program with a pod's arguments and token, and reports its end as kubelet would.
func (c *managedCluster) runPod(pod *corev1.Pod) (out string, status int) {
	c.Helper()
	token, err := c.plane.TokenOf(c.Context(), pod)
	c.must(err)
	kubeconfig := filepath.Join(c.TempDir(), "kubeconfig")
	c.must(os.WriteFile(kubeconfig, []byte(controlplane.Kubeconfig(c.plane.Admin, token)), 0o600))
	cmd := exec.CommandContext(c.Context(), program, pod.Spec.Containers[0].Args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	printed, err := cmd.CombinedOutput()
	phase := corev1.PodSucceeded
	if err != nil {
		phase = corev1.PodFailed
	}
	c.setStatus(pod, fmt.Sprintf(`{"phase": %q}`, phase))
	return string(printed), cmd.ProcessState.ExitCode()
}

// apply applies a file, by its path from the top of the checkout.
func (c *managedCluster) apply(file string) {
	c.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, file))
	c.must(err)
	c.must(manifests.Apply(c.Context(), c.plane.Admin, string(text)))
}

func (c *managedCluster) assertTheTokenIsKept() {
	c.Helper()
	c.apply("test/integration/testdata/podmonitor-crd.yaml")
	upgrade := func() (token string) {
		c.must(wait.For(c.Context(), patience, "Helm to find the new kind", func(context.Context) error {
			return <-c.startHelm("upgrade", "actuary", c.chart, "--reuse-values", "--set", "podMonitor.enabled=true")
		}))
		secret, err := c.plane.Client.CoreV1().Secrets(agentNamespace).Get(c.Context(), "actuary-metrics", metav1.GetOptions{})
		c.must(err)
		return string(secret.Data["token"])
	}
	generated := upgrade()
	if kept := upgrade(); generated == "" || kept != generated {
		c.Errorf("the token was %q, and after an upgrade is %q", generated, kept)
	}
}

func (c *managedCluster) assertOpenShiftIsDetected() {
	c.Helper()
	c.apply("test/integration/testdata/scc-crd.yaml")
	mayUse := func(ctx context.Context, scc string) bool {
		review, err := c.plane.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:actuary:actuary",
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: agentNamespace, Verb: "use", Group: "security.openshift.io", Resource: "securitycontextconstraints", Name: scc,
				},
			},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	}
	c.must(wait.For(c.Context(), patience, "the agent to get its SCC", func(ctx context.Context) error {
		if err := <-c.startHelm("upgrade", "actuary", c.chart, "--reuse-values"); err != nil || !mayUse(ctx, "actuary") {
			return errors.Join(err, errors.New("it may not use it"))
		}
		return c.plane.Client.RESTClient().Get().AbsPath("/apis/security.openshift.io/v1/securitycontextconstraints/actuary").Do(ctx).Error()
	}))
	if mayUse(c.Context(), "privileged") {
		c.Error("the agent may use the privileged SCC")
	}
}
