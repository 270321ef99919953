package fakecluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// condition is what an agent has last written on a pod.
type condition struct {
	status          corev1.ConditionStatus
	reason, message string
	generation      int64
}

func memoryValue(bytes int64) actuals.Value[actuals.Bytes] {
	if bytes == 0 {
		return actuals.Unlimited[actuals.Bytes]()
	}
	return actuals.Of(actuals.Bytes(bytes))
}

// wrongValues compares the kernel with what kubelet has had written.
func (c *Cluster) wrongValues(pod *Pod) []report.Finding {
	var findings []report.Finding
	add := func(reason actuals.Reason, container string, field report.Field, expected, actual fmt.Stringer, writer string) {
		finding := report.Finding{
			Reason: reason, Severity: actuals.Critical, Namespace: Namespace, Pod: pod.Name, UID: types.UID(pod.UID), Container: container, Field: field,
			Expected: expected.String(), Actual: actual.String(), KnownWriter: writer, Message: "a value is wrong",
		}
		if writer != "" {
			finding.Severity = actuals.Info
		}
		findings = append(findings, finding)
	}
	var actuated []Size
	for _, container := range pod.Containers {
		size := container.actuated
		actuated = append(actuated, size)
		if c.isRunning(container) && container.MemoryMax != inPages(size.MemoryLimit) {
			add(actuals.KernelMismatch, container.Name, report.MemoryLimit, memoryValue(size.MemoryLimit), memoryValue(container.MemoryMax), container.MemoryWriter)
		}
		if c.isRunning(container) && container.CPUMax != size.CPULimit {
			add(actuals.KernelMismatch, container.Name, report.CPULimit, actuals.Millicores(size.CPULimit), actuals.Millicores(container.CPUMax), "")
		}
	}
	if expected := podMemory(actuated); pod.MemoryMax != expected {
		add(actuals.PodCgroupMismatch, "", report.MemoryLimit, memoryValue(expected), memoryValue(pod.MemoryMax), "")
	}
	return findings
}

// runAgent gives the condition to a pod that was resized or has a fault. It says nothing while kubelet is at work.
func (c *Cluster) runAgent(pod *Pod) {
	isRefused := pod.observed == pod.generation && (pod.isDeferred || pod.isBlocked)
	if !c.IsInstalled || pod.Node.IsAgentDead || (!pod.IsSettled() && !isRefused) {
		return
	}
	findings := c.wrongValues(pod)
	var values []string
	for _, f := range findings {
		const value = `{"container":%q,"field":%q,"expected":%q,"actual":%q,"knownWriter":%q}`
		values = append(values, fmt.Sprintf(value, f.Container, f.Field, f.Expected, f.Actual, f.KnownWriter))
	}
	deny := func(reason actuals.Reason) {
		pod.condition = condition{corev1.ConditionFalse, string(reason), "it differs\nDiffers: {\"values\":[" + strings.Join(values, ",") + "]}", pod.generation}
	}
	switch {
	case pod.isDeferred:
		deny(actuals.ResizeDeferred)
	case pod.isBlocked:
		deny(actuals.ResizeFailed)
	case len(findings) > 0:
		deny(findings[0].Reason)
	case pod.generation == 1 && pod.condition.status == "":
	case c.IsEnforced(pod):
		pod.condition = condition{corev1.ConditionTrue, "Enforced", "the kernel enforces the spec", pod.generation}
	default:
		pod.condition = condition{corev1.ConditionUnknown, string(actuals.Unverifiable), "a container is down", pod.generation}
	}
}

// Forward answers a port-forward to an agent's pod with its report.
func (c *Cluster) Forward(ctx context.Context, agent *corev1.Pod, _ int, _ string) (body []byte, err error) {
	var trouble Trouble
	c.Do(func() {
		c.Ledger.Requests = append(c.Ledger.Requests, "FORWARD "+agent.Name)
		trouble = c.troubleFor(AskAgent)
		node := c.Nodes[slices.IndexFunc(c.Nodes, func(node *Node) bool { return node.Name == agent.Spec.NodeName })]
		if node.IsAgentDead {
			trouble = Unavailable
		}
		body, err = json.Marshal(c.reportOn(node))
	})
	switch trouble {
	case 0:
		return body, err
	case Hang:
		return nil, hang(ctx)
	default:
		return nil, errBroken
	}
}

func hang(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Minute):
		return errBroken
	}
}

func (c *Cluster) reportOn(node *Node) *report.Report {
	result := &report.Report{
		Version: report.Version, Node: node.Name, ObservedAt: c.now, State: actuals.OK, Severity: actuals.None,
		NodeInfo: report.NodeInfo{Kubelet: c.release(), PageSize: pageSize},
	}
	for _, pod := range c.Pods {
		if pod.Node != node {
			continue
		}
		entry := report.Pod{
			Namespace: Namespace, Name: pod.Name, UID: types.UID(pod.UID), Generation: pod.generation, Enforced: c.IsEnforced(pod), Phase: string(corev1.PodRunning),
			Cgroup: &report.Cgroup{Evidence: &report.Evidence{}},
		}
		entry.Kernel.Limits.Memory = memoryValue(pod.MemoryMax)
		for _, container := range pod.Containers {
			part := report.Container{Name: container.Name, Kind: report.App, Running: c.isRunning(container)}
			if part.Running {
				part.Checked = true
				part.Kernel.Limits.Memory = memoryValue(container.MemoryMax)
				part.Actual = part.Kernel
				part.Cgroup = &report.Cgroup{Evidence: &report.Evidence{MemoryUsage: actuals.Bytes(container.Usage)}}
				entry.Cgroup.Evidence.MemoryUsage += actuals.Bytes(container.Usage)
			}
			entry.Containers = append(entry.Containers, part)
		}
		result.Pods = append(result.Pods, entry)
		result.Findings = append(result.Findings, c.wrongValues(pod)...)
	}
	if slices.ContainsFunc(result.Findings, func(finding report.Finding) bool { return finding.Severity == actuals.Critical }) {
		result.State = actuals.Drift
		result.Severity = actuals.Critical
	}
	return result
}

// annotationOf leaves out the pods, as an annotation that is full does.
func (c *Cluster) annotationOf(node *Node) map[string]string {
	if !c.IsInstalled {
		return nil
	}
	checked := c.reportOn(node)
	// Encoding this type cannot fail.
	text, _ := json.Marshal(actuals.Actuals{
		Version: actuals.Version, State: checked.State, Severity: checked.Severity, ObservedAt: c.now, ValidUntil: c.now.Add(10 * time.Minute), Omitted: len(checked.Findings),
	})
	return map[string]string{actuals.ActualsKey: string(text)}
}

func (c *Cluster) watchdogStatus() *corev1.ConfigMap {
	nodes := map[string]actuals.Liveness{}
	for _, node := range c.Nodes {
		if !node.IsAgentDead {
			nodes[node.Name] = actuals.Checked
		}
	}
	return &corev1.ConfigMap{Data: actuals.NewStatus(nodes, c.now).Data()}
}
