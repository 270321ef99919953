package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/controller/plan"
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

func newTemplates(ctx context.Context, client *client) *templates {
	return &templates{
		ask:     func(owner plan.Owner) (*corev1.Pod, error) { return client.nextPod(ctx, owner) },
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

// workload is what ReplicaSets, StatefulSets and Jobs have in common.
type workload struct {
	Spec struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func (c *client) nextPod(ctx context.Context, owner plan.Owner) (*corev1.Pod, error) {
	resources := map[string]string{"apps/v1 ReplicaSet": "replicasets", "apps/v1 StatefulSet": "statefulsets", "batch/v1 Job": "jobs"}
	resource, known := resources[owner.APIVersion+" "+owner.Kind]
	if !known {
		return nil, fmt.Errorf("the template of a %s cannot be read", owner.Kind)
	}
	found, err := fetchJSON[workload](ctx, c.Get().AbsPath("/apis", owner.APIVersion).Namespace(owner.Namespace).Resource(resource).Name(owner.Name))
	if err != nil {
		return nil, fmt.Errorf("reading its %s: %w", owner.Kind, err)
	}
	template := found.Spec.Template
	// VPA matches a pod by its labels and its owner.
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName: owner.Name + "-", Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID, Controller: new(true)}},
	}}
	var next corev1.Pod
	request := c.Post().Namespace(owner.Namespace).Resource("pods").Param("dryRun", metav1.DryRunAll).Body(pod)
	if err := request.Timeout(requestTimeout).Do(ctx).Into(&next); err != nil {
		return nil, fmt.Errorf("a dry run of its template failed: %w", err)
	}
	return &next, nil
}
