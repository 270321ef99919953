package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kube-actuary/actuary/agent/clusterwide"
	"github.com/kube-actuary/actuary/agent/clusterwide/controller/plan"
)

const (
	// answerLasts is as long as VPA's recommender takes to look again.
	answerLasts = time.Minute
	// Each question is two requests, and runs the cluster's admission webhooks. A burst is enough for one full node.
	questionsPerSecond = 2
	questionBurst      = 250
)

var errTooManyQuestions = errors.New("too many dry runs were made lately")

// templates finds out what a workload's next pod would be like. It creates the owner's template in a server-side dry run,
// which passes through all that changes a real pod: VPA, start-up boosts, LimitRanges and sidecar injectors.
type templates struct {
	ask     func(plan.Owner) (*corev1.Pod, error)
	limiter *rate.Limiter
	answers map[plan.Owner]templateAnswer
}

type templateAnswer struct {
	pod *corev1.Pod
	err error
	at  time.Time
}

func newTemplates(ctx context.Context, client kubernetes.Interface) *templates {
	return &templates{
		ask:     func(owner plan.Owner) (*corev1.Pod, error) { return nextPod(ctx, client, owner) },
		limiter: rate.NewLimiter(questionsPerSecond, questionBurst),
		answers: map[plan.Owner]templateAnswer{},
	}
}

// NextPod implements plan.Templates.
func (t *templates) NextPod(owner plan.Owner) (*corev1.Pod, error) {
	isOld := func(_ plan.Owner, answer templateAnswer) bool { return time.Since(answer.at) > answerLasts }
	if answer, known := t.answers[owner]; known && !isOld(owner, answer) {
		return answer.pod, answer.err
	}
	if !t.limiter.Allow() {
		return nil, errTooManyQuestions
	}
	maps.DeleteFunc(t.answers, isOld)
	pod, err := t.ask(owner)
	t.answers[owner] = templateAnswer{pod: pod, err: err, at: time.Now()}
	return pod, err
}

// templateOf returns the pod template of an owner.
func templateOf(ctx context.Context, client kubernetes.Interface, owner plan.Owner) (*corev1.PodTemplateSpec, error) {
	switch owner.APIVersion + " " + owner.Kind {
	case "apps/v1 ReplicaSet":
		set, err := client.AppsV1().ReplicaSets(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return &set.Spec.Template, nil
	case "apps/v1 StatefulSet":
		set, err := client.AppsV1().StatefulSets(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return withClaims(set), nil
	case "batch/v1 Job":
		job, err := client.BatchV1().Jobs(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return &job.Spec.Template, nil
	default:
		return nil, plan.ErrNoTemplate
	}
}

// withClaims adds the volumes that the StatefulSet controller would, as the containers mount them. The claims need not exist.
func withClaims(set *appsv1.StatefulSet) *corev1.PodTemplateSpec {
	spec := &set.Spec.Template.Spec
	for _, claim := range set.Spec.VolumeClaimTemplates {
		spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == claim.Name })
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + set.Name + "-0"}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
	return &set.Spec.Template
}

// withDefaultRequests gives each container the requests that the API server takes from its limits.
func withDefaultRequests(pod *corev1.Pod) *corev1.Pod {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, containers[i].Resources.Limits)
			maps.Copy(requests, containers[i].Resources.Requests)
			containers[i].Resources.Requests = requests
		}
	}
	return pod
}

func nextPod(ctx context.Context, client kubernetes.Interface, owner plan.Owner) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterwide.RequestTimeout)
	defer cancel()
	template, err := templateOf(ctx, client, owner)
	if err != nil {
		return nil, fmt.Errorf("reading its %s: %w", owner.Kind, err)
	}
	// VPA matches a pod by its labels and its owner.
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName: owner.Name + "-", Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID, Controller: new(true)}},
	}}
	next, err := client.CoreV1().Pods(owner.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	// The dry run counts beside the pod that it would replace. The refusal has no code of its own.
	// https://github.com/kubernetes/apiserver/blob/v0.37.2/pkg/admission/plugin/resourcequota/controller.go (CheckRequest)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") {
		return withDefaultRequests(pod), plan.ErrNotAdmitted
	}
	if err != nil {
		return nil, fmt.Errorf("a dry run of its template failed: %w", err)
	}
	return next, nil
}
