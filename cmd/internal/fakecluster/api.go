package fakecluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// request is one to the API server.
type request struct {
	method, path                           string
	namespace, resource, name, subresource string
	query                                  url.Values
	body                                   []byte
	wantsMetadata                          bool
	// isLate says that it is carried out after the client has given up, when the workload may stand otherwise.
	isLate bool
}

func parse(sent *http.Request) (r request, err error) {
	r = request{method: sent.Method, path: sent.URL.Path, query: sent.URL.Query(), wantsMetadata: strings.Contains(sent.Header.Get("Accept"), "PartialObjectMetadata")}
	_, rest, _ := strings.Cut(r.path, "/v1/")
	parts := strings.Split(rest, "/")
	if parts[0] == "namespaces" && len(parts) > 2 {
		r.namespace = parts[1]
		parts = parts[2:]
	}
	parts = append(parts, "", "")
	r.resource, r.name, r.subresource = parts[0], parts[1], parts[2]
	if sent.Body != nil {
		r.body, err = io.ReadAll(sent.Body)
	}
	return r, err
}

func (r request) isDryRun() bool { return r.query.Has("dryRun") }

func (r request) String() string {
	if r.isDryRun() {
		return r.method + " " + r.path + " dry"
	}
	return r.method + " " + r.path
}

func (r request) call() Call {
	switch {
	case r.isDryRun():
		return DryRun
	case r.resource == "pods" && r.method != http.MethodGet:
		return RealWrite
	default:
		return map[string]Call{
			"pods": ReadPods, "nodes": ReadNodes, "configmaps": ReadStatus, "poddisruptionbudgets": ReadBudgets,
			"deployments": ReadWorkload, "statefulsets": ReadWorkload, "daemonsets": ReadWorkload, "jobs": ReadWorkload,
		}[r.resource]
	}
}

func forbidden(why string) error {
	return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(why))
}

func invalid(why string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Message: why}}
}

func (c *Cluster) allows(r request) bool {
	switch {
	case r.resource == "" || r.resource == "selfsubjectaccessreviews":
		return true
	case r.subresource == "proxy" || r.query.Has("watch"):
		return false
	case c.Rights == Admin:
		return true
	case r.resource == "configmaps":
		return c.IsInstalled
	case r.namespace == "actuary":
		return c.IsInstalled && c.Rights >= Diagnoser
	default:
		return r.namespace == Namespace && (r.method == http.MethodGet || c.Rights >= Tenant)
	}
}

func (c *Cluster) serve(r request) (runtime.Object, error) {
	if !c.allows(r) {
		return nil, forbidden("the user lacks the right")
	}
	var object runtime.Object
	switch {
	case r.path == "/version":
		object = &rawJSON{text: fmt.Sprintf(`{"gitVersion": %q}`, c.release())}
	case r.resource == "":
		object = discovery(r.path)
	case r.resource == "selfsubjectaccessreviews":
		return c.review(r)
	case r.resource == "pods":
		return c.servePods(r)
	case r.resource == "nodes":
		object = c.serveNodes(r)
	case r.resource == "configmaps" && c.IsInstalled:
		object = c.watchdogStatus()
	case r.resource == "poddisruptionbudgets":
		object = c.budgets()
	case r.resource == "events":
		object = &corev1.EventList{}
	case r.resource == "daemonsets" && r.name == "":
		object = &appsv1.DaemonSetList{}
	case r.namespace == Namespace:
		object = c.ownerObject(r.resource, r.name)
	}
	if object == nil {
		return nil, r.notFound()
	}
	return object, nil
}

func (r request) notFound() error {
	return apierrors.NewNotFound(schema.GroupResource{Resource: r.resource}, r.name)
}

// rawJSON is an answer that is no object of the API.
type rawJSON struct {
	runtime.Object
	text string
}

func (r *rawJSON) MarshalJSON() ([]byte, error) { return []byte(r.text), nil }

func (c *Cluster) review(r request) (runtime.Object, error) {
	var review authorizationv1.SelfSubjectAccessReview
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, &review); err != nil {
		return nil, err
	}
	right := review.Spec.ResourceAttributes
	review.Status.Allowed = c.allows(request{method: strings.ToUpper(right.Verb), namespace: right.Namespace, resource: right.Resource, subresource: right.Subresource})
	return &review, nil
}

func (c *Cluster) serveNodes(r request) runtime.Object {
	whole := &corev1.NodeList{}
	partial := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}
	for _, node := range c.Nodes {
		object := c.nodeObject(node)
		if node.Name == r.name {
			return object
		}
		whole.Items = append(whole.Items, *object)
		partial.Items = append(partial.Items, metav1.PartialObjectMetadata{ObjectMeta: object.ObjectMeta})
	}
	switch {
	case r.name != "":
		return nil
	case r.wantsMetadata:
		return partial
	default:
		return whole
	}
}

func (c *Cluster) servePods(r request) (runtime.Object, error) {
	i := slices.IndexFunc(c.Pods, func(pod *Pod) bool { return pod.Name == r.name && r.namespace == Namespace })
	switch {
	case r.name == "" && r.method == http.MethodGet:
		return c.listPods(r)
	case r.name == "" && r.isDryRun():
		return c.tryCreate(r)
	case i < 0:
		return nil, r.notFound()
	case r.method == http.MethodGet:
		return c.podObject(c.Pods[i]), nil
	case r.subresource == "resize":
		return c.resize(r, c.Pods[i])
	case r.subresource == "eviction":
		return &metav1.Status{Status: metav1.StatusSuccess}, c.evict(r, c.Pods[i])
	default:
		return nil, fmt.Errorf("the model has no %s", r)
	}
}

func (c *Cluster) listPods(r request) (runtime.Object, error) {
	byLabel, labelErr := labels.Parse(r.query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.query.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return nil, err
	}
	list := &corev1.PodList{}
	for _, pod := range c.allPods() {
		hasFields := byField.Matches(fields.Set{"metadata.name": pod.Name, "spec.nodeName": pod.Spec.NodeName, "status.phase": string(pod.Status.Phase)})
		if (r.namespace == "" || r.namespace == pod.Namespace) && byLabel.Matches(labels.Set(pod.Labels)) && hasFields {
			list.Items = append(list.Items, *pod)
		}
	}
	return list, nil
}

func (c *Cluster) tryCreate(r request) (runtime.Object, error) {
	var pod corev1.Pod
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, &pod); err != nil {
		return nil, err
	}
	sizes, err := c.admit(sizesIn(pod.Spec), nil)
	pod.Spec = c.templateOf(sizes).Spec
	return &pod, err
}

func (c *Cluster) resize(r request, pod *Pod) (runtime.Object, error) {
	var patch corev1.Pod
	if err := json.Unmarshal(r.body, &patch); err != nil {
		return nil, err
	}
	if patch.ResourceVersion != "" && patch.ResourceVersion != strconv.Itoa(pod.version) {
		return nil, apierrors.NewConflict(schema.GroupResource{Resource: r.resource}, pod.Name, errors.New("it has been modified"))
	}
	sizes, err := c.admit(sizesIn(patch.Spec), pod)
	if err != nil {
		return nil, err
	}
	if r.isDryRun() {
		tried := *pod
		tried.Spec = sizes
		return c.podObject(&tried), nil
	}
	isTakenBack := slices.Equal(sizes, pod.allocated) && !pod.isActuating()
	if c.Workload.RestartsToResize && !isTakenBack && !r.isLate {
		c.noteDisruption(pod)
	}
	c.Ledger.Writes = append(c.Ledger.Writes, Write{Pod: pod, From: pod.Spec, To: sizes})
	c.Resize(pod, sizes)
	c.publish()
	return c.podObject(pod), nil
}

func (c *Cluster) evict(r request, pod *Pod) error {
	if c.MinAvailable > 0 && c.IsReady(pod) && c.readyPods() <= c.MinAvailable {
		refusal := apierrors.NewTooManyRequests("it would violate the pod's disruption budget", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
		return refusal
	}
	if !r.isLate {
		c.noteDisruption(pod)
	}
	c.Delete(pod)
	c.Ledger.Evicted = append(c.Ledger.Evicted, pod.UID)
	sizes, err := c.admit(c.Workload.Template, nil)
	switch {
	case c.Workload.Kind != Deployment && c.Workload.Kind != StatefulSet:
		c.harm("%s of a %s was evicted", pod.Name, c.Workload.Kind)
	case r.isLate:
	case err != nil:
		c.harm("%s was evicted, and its replacement is refused: %v", pod.Name, err)
	case c.Rights == Admin && c.placeFor(sizes, pod) == nil:
		c.harm("%s was evicted, and no node has room for its replacement", pod.Name)
	case c.Workload.Paused != nil:
		c.harm("%s was evicted, and comes back at the old size", pod.Name)
	}
	return nil
}
