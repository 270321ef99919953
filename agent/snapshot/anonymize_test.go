package snapshot_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/kubelet"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
)

func anonymized(archive []byte) []byte {
	var out bytes.Buffer
	must(0, snapshot.Anonymize(bytes.NewReader(archive), &out))
	return out.Bytes()
}

// namelessVerdict has all of a report that does not depend on names.
func namelessVerdict(result *report.Report) []string {
	lines := []string{fmt.Sprint(result.State, result.Severity, result.Totals, result.Coverage, result.Unreadable)}
	for _, f := range result.Findings {
		lines = append(lines, fmt.Sprint(f.UID, f.Reason, f.Severity, f.Field, f.Expected, f.Actual, f.Cause, f.Since))
	}
	return lines
}

func TestAnAnonymizedSnapshotGivesTheSameFindingsAndNamesNoPod(t *testing.T) {
	all := must(filepath.Glob("../testdata/*/*.tar.gz"))
	if len(all) == 0 {
		t.Fatal("found no recordings")
	}
	for _, file := range all {
		archive := must(os.ReadFile(file))
		before := must(verify(archive, ""))
		hidden := anonymized(archive)
		after := must(verify(hidden, ""))
		if diff := cmp.Diff(namelessVerdict(before), namelessVerdict(after)); diff != "" {
			t.Errorf("%s (-before +after):\n%s", file, diff)
		}
		for _, pod := range after.Pods {
			if !regexp.MustCompile(`^(namespace-\d+/pod-\d+|/)$`).MatchString(pod.Namespace + "/" + pod.Name) {
				t.Errorf("%s still has %s/%s", file, pod.Namespace, pod.Name)
			}
		}
	}
}

func TestNoChosenNameIsLeftAnywhere(t *testing.T) {
	f := recording()
	pods := f.pods()
	pod := &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return len(pod.Status.ContainerStatuses) > 0 })]
	pod.Labels = map[string]string{"secret-key": "secret-value", "pod-template-hash": "5d8f"}
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "secret-app-5d8f", Controller: new(true)},
		{APIVersion: "secret.example/v1", Kind: "SecretKind", Name: "secret owner"},
	}
	pod.Annotations = map[string]string{"cpu-quota.crio.io/secret-container": "disable", "vpaCpuStartupBoost/secret-container": "secret"}
	pod.Spec.Volumes = []corev1.Volume{{Name: "secret-volume", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: "Memory"}}}}
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodResizeInProgress, Status: "True", Reason: "Error",
		Message: fmt.Sprintf(`container "secret-container" of %s_%s(x) on secret-node.`, pod.Name, pod.Namespace),
	}}
	f["pods.json"] = asJSON(corev1.PodList{Items: pods})
	f["history.json"] = `[{"namespace": "secret-gone", "name": "secret-old", "uid": "u", "changes": [
		{"kind": "ValueChanged", "container": "secret-side", "writer": {"program": "sh", "pod": "secret-system/secret-tuner"}}]}]`
	f["snapshot.json"] = `{"unreadable": {"node": "cannot reach secret-host"}}`
	for old, secret := range map[string]string{pod.Name: "secret-pod", pod.Namespace: "secret-ns", "node-1": "secret-node", `"` + pod.Spec.Containers[0].Name + `"`: `"secret-container"`} {
		f.edit(func(text string) string { return strings.ReplaceAll(text, old, secret) })
	}
	hidden := anonymized(f.pack())
	assertNoSecret(t, hidden)
	if !slices.ContainsFunc(must(verify(hidden, "")).Pods, func(pod report.Pod) bool { return pod.Owner.Kind == "Deployment" }) {
		t.Error("the pod's Deployment is no longer told from its ReplicaSet")
	}
}

func assertNoSecret(t *testing.T, archive []byte) {
	t.Helper()
	secret := regexp.MustCompile(`(?i).{0,60}secret.{0,20}`)
	for name, content := range unpack(archive) {
		if found := secret.FindString(name + " " + content); found != "" {
			t.Fatalf("%s has %s", name, found)
		}
	}
}

// marked returns a name that has a secret, alone or next to a word that is kept.
func marked(random *rand.Rand) string {
	kept := []string{"", "cpu", "podman", "kata", "1.37.2", "0", "kubepods", "Running", "8e5e3228-c4a6-4489-9194-e15f47b00a2d"}
	glue := []string{"", "-", ".", "_"}
	before := strings.TrimLeft(kept[random.IntN(len(kept))]+glue[random.IntN(len(glue))], "-._")
	return before + "secret" + glue[random.IntN(len(glue))] + kept[random.IntN(len(kept))]
}

// plant puts a secret in every string of a value, and gives it every part that it can have.
func plant(value reflect.Value, random *rand.Rand) {
	switch value.Kind() {
	case reflect.String:
		value.SetString(marked(random))
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		plant(value.Elem(), random)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		plant(value.Index(0), random)
	case reflect.Map:
		key := reflect.New(value.Type().Key()).Elem()
		element := reflect.New(value.Type().Elem()).Elem()
		plant(key, random)
		plant(element, random)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, element)
	case reflect.Struct:
		if value.Type() == reflect.TypeFor[resource.Quantity]() || value.Type() == reflect.TypeFor[metav1.FieldsV1]() {
			return
		}
		for field, content := range value.Fields() {
			if field.IsExported() {
				plant(content, random)
			}
		}
	}
}

func TestASecretInAnyStringIsGone(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := recording()
		var pod corev1.Pod
		var node corev1.Node
		plant(reflect.ValueOf(&pod).Elem(), random)
		plant(reflect.ValueOf(&node).Elem(), random)
		pods := f.pods()
		pod.TypeMeta = pods[0].TypeMeta
		node.TypeMeta = metav1.TypeMeta{}
		pod.Spec.NodeName = node.Name
		// These values have the allowlist keep more.
		pod.Spec.Volumes[0].EmptyDir.Medium = corev1.StorageMediumMemory
		pod.Status.Conditions = append(pod.Status.Conditions, pod.Status.Conditions[0])
		pod.Status.Conditions[0].Type = corev1.PodResizePending
		for _, key := range []string{corev1.MirrorPodAnnotationKey, "karpenter.sh/do-not-disrupt", "cpu-quota.crio.io/" + marked(random), "vpaUpdates"} {
			pod.Annotations[key] = marked(random)
		}
		for i := range pods {
			pods[i].Spec.NodeName = node.Name
		}
		f["pods.json"] = asJSON(corev1.PodList{Items: append(pods, pod)})
		f["node.json"] = asJSON(node)
		f["snapshot.json"] = "{}"
		f["history.json"] = asJSON([]report.PodHistory{{Name: "a", UID: "a", Changes: []report.Change{
			{Kind: report.ValueChanged, Writer: report.Writer{Program: marked(random), Unit: marked(random), Pod: marked(random)}},
		}}})
		// Each cgroup gets a child, which is then a stray, an unknown container or a container's own.
		for name := range recording() {
			if dir, isEvents := strings.CutSuffix(name, "/cgroup.events"); isEvents {
				// One whose name starts with pod would be a pod's, and have to have a plain name.
				f[dir+"/x"+marked(random)+"/cgroup.events"] = "populated 1\n"
			}
		}
		assertNoSecret(t, anonymized(f.pack()))
	}
}

func TestAKubeletRootOfAnyNameStaysOne(t *testing.T) {
	f := files{}
	for name, content := range recording() {
		name = strings.ReplaceAll(name, "kubepods", "secret-kubepods")
		f[strings.Replace(name, "cgroup/secret", "cgroup/secret.slice/secret", 1)] = strings.ReplaceAll(content, "kubepods", "secret-kubepods")
	}
	hidden := anonymized(f.pack())
	assertNoSecret(t, hidden)
	before := must(verify(f.pack(), ""))
	if diff := cmp.Diff(namelessVerdict(before), namelessVerdict(must(verify(hidden, "")))); diff != "" || before.Coverage.Checked == 0 {
		t.Errorf("%+v (-before +after):\n%s", before.Coverage, diff)
	}
}

func TestANameThatIsOneOfKubeletsWordsChangesNoCause(t *testing.T) {
	f := recording()
	pods := f.pods()
	pod := &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
	})]
	pod.Namespace = "rpc"
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizeInProgress, Status: "True", Reason: "Error", Message: "rpc error: code = Unknown"}}
	f["pods.json"] = asJSON(corev1.PodList{Items: pods})
	after := must(verify(anonymized(f.pack()), ""))
	if !slices.ContainsFunc(after.Findings, func(finding report.Finding) bool { return finding.Cause == string(kubelet.RuntimeRefused) }) {
		t.Errorf("the findings are %s", asJSON(after.Findings))
	}
}
