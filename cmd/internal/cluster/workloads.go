package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// workload has the fields that are needed of any Kind but Pod. The generated types would link two more API groups into the agent.
type workload struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas int `json:"replicas"`
		// Selector is a map of labels in a ReplicationController, and a LabelSelector in the others.
		Selector json.RawMessage        `json:"selector"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64 `json:"observedGeneration"`
		DesiredNumberScheduled int   `json:"desiredNumberScheduled"`
		// Active lists the Jobs of a CronJob. In a Job it is a number.
		Active json.RawMessage `json:"active"`
	} `json:"status"`
}

func (c *Cluster) get(kind Kind, namespace string) *rest.Request {
	resource := resourceOf(kind)
	return c.core.Get().AbsPath(resource.path()).Namespace(namespace).Resource(resource.plural())
}

func readJSON[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Timeout(requestTimeout).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	text, _ := result.Raw()
	var object T
	return &object, json.Unmarshal(text, &object)
}

// Resolve finds out which pods a Selection stands for at present.
func (c *Cluster) Resolve(ctx context.Context, selection Selection) (Scope, error) {
	scope := Scope{namespace: selection.Namespace, labels: selection.Labels}
	if selection.Name == "" {
		return scope, nil
	}
	if selection.Kind == Pod {
		scope.name = selection.Name
		return scope, nil
	}
	object, err := readJSON[workload](ctx, c.get(selection.Kind, selection.Namespace).Name(selection.Name))
	if err == nil {
		scope.labels, err = object.podSelector(selection.Kind)
	}
	if err == nil {
		scope.owns, err = object.ownership(selection.Kind)
	}
	if err != nil {
		return Scope{}, fmt.Errorf("%s: %w", selection, err)
	}
	reportsGeneration := selection.Kind != Job && selection.Kind != CronJob
	scope.ControllerLags = reportsGeneration && object.Status.ObservedGeneration < object.Metadata.Generation
	if selection.Labels == "" {
		scope.Replicas = max(object.Spec.Replicas, object.Status.DesiredNumberScheduled)
	} else {
		scope.labels += "," + selection.Labels
	}
	return scope, nil
}

func (w *workload) podSelector(kind Kind) (string, error) {
	switch kind {
	case CronJob:
		// A CronJob has no selector, but the Job controller puts this label on every pod that it makes.
		return "job-name", nil
	case ReplicationController:
		var set labels.Set
		err := json.Unmarshal(w.Spec.Selector, &set)
		return set.String(), err
	default:
		var spec metav1.LabelSelector
		if err := json.Unmarshal(w.Spec.Selector, &spec); err != nil {
			return "", err
		}
		selector, err := metav1.LabelSelectorAsSelector(&spec)
		if err != nil {
			return "", err
		}
		return selector.String(), nil
	}
}

// ownership returns a test of whether a pod is the workload's. Its selector alone can match the pods of others too.
func (w *workload) ownership(kind Kind) (func(*corev1.Pod) bool, error) {
	var jobs []corev1.ObjectReference
	if kind == CronJob && w.Status.Active != nil {
		if err := json.Unmarshal(w.Status.Active, &jobs); err != nil {
			return nil, err
		}
	}
	return func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		switch {
		case owner == nil:
			return false
		case kind == Deployment:
			return Kind(owner.Kind) == ReplicaSet && w.isDeploymentOf(owner.Name, pod.Labels["pod-template-hash"])
		case kind == CronJob:
			return slices.ContainsFunc(jobs, func(job corev1.ObjectReference) bool { return job.UID == owner.UID })
		default:
			return owner.UID == w.Metadata.UID
		}
	}, nil
}

// isDeploymentOf goes by the ReplicaSet's name, which is the Deployment's and then the hash of the template:
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/controller/deployment/sync.go
// A ReplicaSet that the Deployment adopted has no hash, and there the selector decides.
func (w *workload) isDeploymentOf(replicaSet, hash string) bool {
	return hash == "" || replicaSet == w.Metadata.Name+"-"+hash
}

// AgentPodSpec returns the spec that the DaemonSet gives the agent's pods.
func (c *Cluster) AgentPodSpec(ctx context.Context) (*corev1.PodSpec, error) {
	list, err := readJSON[struct{ Items []workload }](ctx, c.get(DaemonSet, c.agentNamespace).Param("labelSelector", "app.kubernetes.io/name=actuary"))
	if err != nil {
		return nil, err
	}
	if len(list.Items) != 1 {
		return nil, fmt.Errorf("namespace %s has %d DaemonSets of Actuary's", c.agentNamespace, len(list.Items))
	}
	return &list.Items[0].Spec.Template.Spec, nil
}
