package snapshot

import (
	"errors"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cri"
)

// Anonymize copies a snapshot, and replaces each name that people chose with one such as pod-07. The copy gives the same
// findings in the same order. UIDs and container IDs are random, and stay.
func Anonymize(in io.Reader, out io.Writer) error {
	recorded, err := Read(in, "")
	if err != nil {
		return err
	}
	// The first walk only collects the names, so that their stand-ins can be in the same order.
	names := newPseudonyms()
	names.walk(recorded)
	names.assign()
	names.walk(recorded)
	for layer := range recorded.Observation.Errors {
		// An error can name hosts and users.
		recorded.Observation.Errors[layer] = errors.New("the reason was left out, as the snapshot is anonymized")
	}
	return Write(out, recorded.Observation, recorded.History, recorded.cgroupFiles)
}

func (p *pseudonyms) walk(recorded *Snapshot) {
	reading := recorded.Observation
	p.rename(nodeName, &reading.NodeName)
	if reading.Node != nil {
		reading.Node.Name = reading.NodeName
		reading.Node.OwnerReferences = nil
		reading.Node.Labels = nil
	}
	// Two Pods can claim one UID, and then share their records.
	walked := map[*observation.Records]bool{nil: true}
	for _, pod := range reading.Pods {
		if pod.Object != nil {
			p.walkPod(pod.Object)
		}
		if !walked[pod.Runtime] {
			walked[pod.Runtime] = true
			p.walkRecords(pod.Runtime)
		}
	}
	for i := range recorded.History {
		p.walkHistory(&recorded.History[i])
	}
}

func (p *pseudonyms) walkPod(pod *corev1.Pod) {
	p.rename(namespaceName, &pod.Namespace)
	p.rename(podName, &pod.Name)
	p.rename(nodeName, &pod.Spec.NodeName)
	eachContainerName(pod, func(name *string) { p.rename(containerName, name) })
	for i := range pod.Spec.Volumes {
		p.rename(volumeName, &pod.Spec.Volumes[i].Name)
	}
	for i := range pod.Status.Conditions {
		p.reword(&pod.Status.Conditions[i].Message)
	}
	for i := range pod.Status.NodeAllocatableResourceClaimStatuses {
		claim := &pod.Status.NodeAllocatableResourceClaimStatuses[i]
		p.rename(claimName, &claim.ResourceClaimName)
		for j := range claim.Containers {
			p.rename(containerName, &claim.Containers[j])
		}
	}
	for i := range pod.OwnerReferences {
		p.walkOwner(&pod.OwnerReferences[i], pod.Labels[templateHashLabel])
	}
	pod.Labels = p.walkLabels(pod.Labels)
	pod.Annotations = p.walkAnnotations(pod.Annotations)
}

// templateHashLabel is how a Deployment is told from the name of its ReplicaSet, so that relation stays.
const templateHashLabel = "pod-template-hash"

func (p *pseudonyms) walkOwner(owner *metav1.OwnerReference, templateHash string) {
	name, hasHash := strings.CutSuffix(owner.Name, "-"+templateHash)
	p.rename(ownerName, &name)
	if hasHash {
		name += "-" + templateHash
	}
	owner.Name = name
	group, version, hasGroup := strings.Cut(owner.APIVersion, "/")
	if hasGroup && group != "apps" && group != "batch" {
		p.rename(groupName, &group)
		p.rename(kindName, &owner.Kind)
		owner.APIVersion = group + "/" + version
	}
}

func (p *pseudonyms) walkLabels(labels map[string]string) map[string]string {
	renamed := make(map[string]string, len(labels))
	for key, value := range labels {
		if key != templateHashLabel {
			p.rename(labelKey, &key)
			p.rename(labelValue, &value)
		}
		renamed[key] = value
	}
	return renamed
}

// walkAnnotations has only those of the allowlist. CRI-O's keys, and that of VPA's boost, can end in a container's name.
func (p *pseudonyms) walkAnnotations(annotations map[string]string) map[string]string {
	renamed := make(map[string]string, len(annotations))
	for key, value := range annotations {
		prefix, container, hasSlash := strings.Cut(key, "/")
		if hasSlash && (crio.IsAnnotation(key) || strings.EqualFold(prefix, "vpaCpuStartupBoost")) {
			p.rename(containerName, &container)
			key = prefix + "/" + container
		}
		renamed[key] = value
	}
	return renamed
}

func (p *pseudonyms) walkRecords(records *observation.Records) {
	renamePod := func(pod *cri.PodRef) {
		p.rename(namespaceName, &pod.Namespace)
		p.rename(podName, &pod.Name)
	}
	for i := range records.Sandboxes {
		renamePod(&records.Sandboxes[i].Pod)
	}
	for i := range records.Containers {
		renamePod(&records.Containers[i].Pod)
		p.rename(containerName, &records.Containers[i].Name)
	}
}

func (p *pseudonyms) walkHistory(pod *report.PodHistory) {
	p.rename(namespaceName, &pod.Namespace)
	p.rename(podName, &pod.Name)
	for i := range pod.Changes {
		change := &pod.Changes[i]
		p.rename(namespaceName, &change.Namespace)
		p.rename(podName, &change.Pod)
		p.rename(containerName, &change.Container)
		// A writer's program and unit are the node's software, and what a report of a wrong value is about.
		if namespace, name, isNamed := strings.Cut(change.Writer.Pod, "/"); isNamed {
			p.rename(namespaceName, &namespace)
			p.rename(podName, &name)
			change.Writer.Pod = namespace + "/" + name
		}
	}
}
