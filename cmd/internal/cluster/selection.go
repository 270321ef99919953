package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is a kind of object that stands for some pods.
type Kind string

// The kinds, as the API spells them.
const (
	Pod                   Kind = "Pod"
	Deployment            Kind = "Deployment"
	StatefulSet           Kind = "StatefulSet"
	DaemonSet             Kind = "DaemonSet"
	ReplicaSet            Kind = "ReplicaSet"
	Job                   Kind = "Job"
	CronJob               Kind = "CronJob"
	ReplicationController Kind = "ReplicationController"
)

// apiResource says where the API serves a Kind, at version v1.
type apiResource struct {
	kind             Kind
	group, shortName string
}

func apiResources() []apiResource {
	return []apiResource{
		{Pod, "", "po"},
		{Deployment, "apps", "deploy"},
		{StatefulSet, "apps", "sts"},
		{DaemonSet, "apps", "ds"},
		{ReplicaSet, "apps", "rs"},
		{Job, "batch", "job"},
		{CronJob, "batch", "cj"},
		{ReplicationController, "", "rc"},
	}
}

func (r apiResource) singular() string { return strings.ToLower(string(r.kind)) }
func (r apiResource) plural() string   { return r.singular() + "s" }

func (r apiResource) path() string {
	if r.group == "" {
		return "/api/v1"
	}
	return "/apis/" + r.group + "/v1"
}

func resourceOf(kind Kind) apiResource {
	all := apiResources()
	return all[slices.IndexFunc(all, func(r apiResource) bool { return r.kind == kind })]
}

// ParseKind reads a kind as kubectl does: deploy, deployment, Deployments and deployment.apps are all the same.
func ParseKind(text string) (Kind, bool) {
	name, group, hasGroup := strings.Cut(strings.ToLower(text), ".")
	for _, r := range apiResources() {
		isNamed := name == r.shortName || name == r.singular() || name == r.plural()
		isInGroup := !hasGroup || strings.TrimPrefix(group, "v1.") == r.group
		if isNamed && isInGroup {
			return r.kind, true
		}
	}
	return "", false
}

// Selection is the pods that a user asks about.
type Selection struct {
	// Namespace is empty for all namespaces.
	Namespace string
	// Kind and Name are empty if no object is named.
	Kind Kind
	Name string
	// Labels is a label selector, which narrows the pods further.
	Labels string
}

// String describes the selection, as in "deployment/web in namespace shop".
func (s Selection) String() string {
	text := "the pods"
	if s.Name != "" {
		text = resourceOf(s.Kind).singular() + "/" + s.Name
	}
	if s.Labels != "" {
		text += " with " + s.Labels
	}
	if s.Namespace == "" {
		return text + " in all namespaces"
	}
	return fmt.Sprintf("%s in namespace %s", text, s.Namespace)
}
