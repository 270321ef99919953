package verify

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/internal/kubelet"
	"github.com/kube-actuary/actuary/agent/internal/replacement"
	"github.com/kube-actuary/actuary/agent/internal/writers"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
	"github.com/kube-actuary/actuary/cri"
)

// Observation is one reading of every layer of a node.
type Observation struct {
	NodeName string
	At       time.Time
	PageSize actuals.Bytes

	// Node, Cgroups and Runtime are nil where they could not be read at all.
	Node    *corev1.Node
	Pods    []*corev1.Pod
	Cgroups *cgroup.Tree
	Runtime *Runtime
	// Only has, by the UID that kubelet knows, the pods that were read, or found gone. If it is nil, all were.
	Only map[string]bool
	// Errors says why a layer could not be read, in whole or in part.
	Errors map[actuals.Layer]error
}

// PodsByUID returns the pods by the UID that kubelet knows them by.
func (o *Observation) PodsByUID() map[string]*corev1.Pod {
	pods := make(map[string]*corev1.Pod, len(o.Pods))
	for _, pod := range o.Pods {
		pods[kubelet.UID(pod)] = pod
	}
	return pods
}

// Runtime is what the container runtime reported.
type Runtime struct {
	Version    cri.Version
	Sandboxes  []cri.Sandbox
	Containers []cri.Container
}

// Options is what Verify knows besides the observation. With the zero Options the node is judged as it stands.
type Options struct {
	// IsConfirmed says whether a finding that would raise an alarm has outlasted the races between layers.
	// One that has not is left out of the report. Nil confirms all.
	IsConfirmed func(report.Finding) bool
	// FirstSeen has the findings of earlier passes.
	FirstSeen map[Key]time.Time
	// Ledger accounts for the pods that an observation leaves out, and is brought up to date.
	Ledger *Ledger
	// Age returns how long ago something happened to a pod, given its time stamp. Nil goes by the time of the observation.
	Age func(pod types.UID, stamp time.Time) time.Duration
	// PastRequests has, by container ID, the CPU requests that earlier passes saw allocated.
	PastRequests map[string]PastRequests
	// Unlisted has, by pod UID, the first sighting of each cgroup that has no Pod.
	Unlisted map[string]Sighting
	// Created has the sizes at which pods were created, as far as they were seen.
	Created replacement.Sizes
	// KnownWriters turns the mismatches that they explain into info.
	KnownWriters writers.Known
	// RuntimeStandsIn takes the runtime's records as the allocation if the API cannot be read.
	RuntimeStandsIn bool
}

// PastRequests is the last CPU request that a container was seen with, and the one before that.
type PastRequests struct {
	Last, Before actuals.Value[actuals.Millicores]
}

// Previous returns the request that came before the present one.
func (p PastRequests) Previous(present actuals.Value[actuals.Millicores]) actuals.Value[actuals.Millicores] {
	if p.Last == present {
		return p.Before
	}
	return p.Last
}

// Sighting is when a cgroup was first seen without a Pod, and its memory usage then.
type Sighting struct {
	// Since is zero in a single check, which has not watched for long enough to say.
	Since  time.Time
	Memory actuals.Bytes
}

// Key identifies a finding from one pass to the next. It leaves out the values, so that one which flaps
// between two writers stays one finding.
type Key struct {
	UID       types.UID
	Container string
	Field     report.Field
	Layer     actuals.Layer
	Reason    actuals.Reason
}

// KeyOf returns a finding's key. Reasons that are stages or views of one fault share a key.
func KeyOf(finding report.Finding) Key {
	key := Key{UID: finding.UID, Container: finding.Container, Field: finding.Field, Layer: finding.Layer, Reason: finding.Reason}
	if key.Reason == actuals.RuntimeMismatch {
		key.Reason = actuals.KernelMismatch
	}
	if key.Reason == actuals.ResizeStuck {
		key.Reason = actuals.ResizeInProgress
	}
	return key
}

// Digest is a report whose figures are the whole node's, but whose lists may leave out pods at rest.
type Digest struct {
	*report.Report
	// Resting counts the findings of those pods, which are all info.
	Resting map[actuals.Reason]int
}

// Result is a report, and what was left out of it.
type Result struct {
	Digest
	// Suspects has the findings that await confirmation.
	Suspects []Suspect
}

// Suspect is a finding that may be only a race between layers.
type Suspect struct {
	report.Finding
	// InFlux says that its pod started, stopped or was resized in the last minute.
	InFlux bool
}
