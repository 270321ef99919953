package snapshot

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/kubelet/crio"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

// Anonymize copies a snapshot, and replaces each name with one such as pod-07. In every other string, of whatever field,
// it replaces each word that is not known to be harmless. The copy gives the same findings in the same order. UIDs and
// container IDs are random, and stay.
func Anonymize(in io.Reader, out io.Writer) error {
	recorded, err := Read(in, "")
	if err != nil {
		return err
	}
	reading := recorded.Observation
	// The copies share no maps, which would be walked twice.
	for _, pod := range reading.Pods {
		if pod.Object != nil {
			pod.Object = allowlist.Pod(pod.Object).DeepCopy()
		}
	}
	// The first walk only collects the names, so that their stand-ins can be in the same order.
	names := newPseudonyms()
	names.walkSnapshot(recorded)
	for _, dir := range groupDirs(reading.Cgroups) {
		names.words(dir)
	}
	names.assign()
	names.walkSnapshot(recorded)
	for layer := range reading.Errors {
		// An error can name hosts and users.
		reading.Errors[layer] = errors.New("the reason was left out, as the snapshot is anonymized")
	}
	return write(out, reading, recorded.History, recorded.cgroupFiles, names.words)
}

func (p *pseudonyms) walkSnapshot(recorded *Snapshot) {
	reading := recorded.Observation
	reading.NodeName = p.of(nodeName, reading.NodeName)
	if reading.Node != nil {
		reading.Node.ObjectMeta = metav1.ObjectMeta{Name: reading.NodeName, CreationTimestamp: reading.Node.CreationTimestamp}
		p.walk(reflect.ValueOf(&reading.Node.Spec), p.words)
		p.walk(reflect.ValueOf(&reading.Node.Status), p.words)
	}
	p.walk(reflect.ValueOf(&reading.Runtime), p.words)
	// Two Pods can claim one UID, and then share their records.
	walked := map[*observation.Records]bool{}
	for _, pod := range reading.Pods {
		if pod.Object != nil {
			p.walkPod(pod.Object)
		}
		if !walked[pod.Runtime] {
			walked[pod.Runtime] = true
			p.walk(reflect.ValueOf(pod.Runtime), p.words)
		}
	}
	p.walk(reflect.ValueOf(recorded.History), p.words)
}

// walk replaces every string in a value by what replace returns, or by the rule for its field. It goes by reflection, so that
// a field which nobody has thought of is replaced too.
func (p *pseudonyms) walk(value reflect.Value, replace func(string) string) {
	switch value.Kind() {
	case reflect.String:
		value.SetString(replace(value.String()))
	case reflect.Pointer:
		p.walk(value.Elem(), replace)
	case reflect.Slice:
		for i := range value.Len() {
			p.walk(value.Index(i), replace)
		}
	case reflect.Map:
		p.walkMap(value, replace)
	case reflect.Struct:
		// A quantity's one string is its format.
		if value.Type() == reflect.TypeFor[resource.Quantity]() {
			return
		}
		for field, content := range value.Fields() {
			if field.IsExported() {
				p.walk(content, p.ruleFor(value.Type().Name()+"."+field.Name))
			}
		}
	}
}

func (p *pseudonyms) walkMap(value reflect.Value, replace func(string) string) {
	if value.IsNil() {
		return
	}
	replaced := reflect.MakeMap(value.Type())
	for key, element := range value.Seq2() {
		settable := reflect.New(element.Type()).Elem()
		settable.Set(element)
		p.walk(settable, replace)
		replaced.SetMapIndex(reflect.ValueOf(p.words(key.String())).Convert(key.Type()), settable)
	}
	value.Set(replaced)
}

// ruleFor returns what replaces the strings of a field, which is given as TYPE.FIELD.
func (p *pseudonyms) ruleFor(field string) func(string) string {
	as := func(kind nameKind) func(string) string { return func(name string) string { return p.of(kind, name) } }
	switch field {
	case "PodSpec.NodeName":
		return as(nodeName)
	case "ObjectMeta.Namespace", "PodRef.Namespace", "PodHistory.Namespace", "Change.Namespace":
		return as(namespaceName)
	case "ObjectMeta.Name", "PodRef.Name", "PodHistory.Name", "Change.Pod":
		return as(podName)
	case "Container.Name", "EphemeralContainerCommon.Name", "ContainerStatus.Name", "Change.Container", "Change.HeldBy", "NodeAllocatableResourceClaimStatus.Containers":
		return as(containerName)
	case "Volume.Name":
		return as(volumeName)
	case "Writer.Pod":
		return p.writersPod
	case "PodCondition.Message":
		return kubelet.Recognized
	case "NodeSystemInfo.KubeletVersion", "NodeSystemInfo.ContainerRuntimeVersion", "NodeSystemInfo.KernelVersion", "Version.Version":
		return versionPattern.FindString
	case "ObjectMeta.ResourceVersion", "Resources.CPUs", "Resources.Unified", "Value.CPUs":
		return numbersPattern.FindString
	case "NodeStatus.DeclaredFeatures":
		return p.feature
	case "Change.Kind", "Change.Field", "Change.Stage", "Change.Reason", "Change.Severity", "Change.ImposedBy", "Writer.Unknown", "Container.State":
		// These are our own codes and words, and CRI's names of states.
		return func(text string) string { return text }
	default:
		return p.words
	}
}

func (p *pseudonyms) writersPod(pod string) string {
	if namespace, name, isNamed := strings.Cut(pod, "/"); isNamed {
		return p.of(namespaceName, namespace) + "/" + p.of(podName, name)
	}
	return p.words(pod)
}

func (p *pseudonyms) feature(name string) string {
	if kubelet.IsKnownFeature(name) {
		return name
	}
	return p.words(name)
}

// templateHashLabel is how a Deployment is told from the name of its ReplicaSet, so that relation stays.
const templateHashLabel = "pod-template-hash"

// walkPod sets aside the parts whose rules need more than their own field.
func (p *pseudonyms) walkPod(pod *corev1.Pod) {
	before := *pod.ObjectMeta.DeepCopy()
	pod.Labels = nil
	pod.Annotations = nil
	p.walk(reflect.ValueOf(pod), p.words)

	hash := before.Labels[templateHashLabel]
	for i, owner := range before.OwnerReferences {
		name, hasHash := strings.CutSuffix(owner.Name, "-"+hash)
		pod.OwnerReferences[i].Name = p.of(ownerName, name)
		if hasHash {
			pod.OwnerReferences[i].Name += "-" + p.of(labelValue, hash)
		}
	}
	for key, value := range before.Labels {
		if key != templateHashLabel {
			key = p.of(labelKey, key)
		}
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, p.of(labelValue, value))
	}
	for key, value := range before.Annotations {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, p.annotationKey(key), p.annotationValue(value))
	}
}

// annotationKey gets only those of the allowlist. CRI-O's keys, and that of VPA's boost, can end in a container's name.
func (p *pseudonyms) annotationKey(key string) string {
	prefix, container, hasSlash := strings.Cut(key, "/")
	if hasSlash && (crio.IsAnnotation(key) || strings.EqualFold(prefix, "vpaCpuStartupBoost")) {
		return prefix + "/" + p.of(containerName, container)
	}
	return p.words(key)
}

func (p *pseudonyms) annotationValue(value string) string {
	if sizedPattern.MatchString(value) {
		return value
	}
	// OpenShift's workload partitioning has these two figures.
	var workload struct {
		Shares int64 `json:"cpushares"`
		Limit  int64 `json:"cpulimit"`
	}
	if json.Unmarshal([]byte(value), &workload) == nil {
		figures, _ := json.Marshal(workload)
		return string(figures)
	}
	return p.words(value)
}
