package snapshot_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	for name, content := range unpack(hidden) {
		if found := regexp.MustCompile(`(?i).{0,40}secret.{0,20}`).FindString(content); found != "" {
			t.Errorf("%s has %s", name, found)
		}
	}
	if !slices.ContainsFunc(must(verify(hidden, "")).Pods, func(pod report.Pod) bool { return pod.Owner.Kind == "Deployment" }) {
		t.Error("the pod's Deployment is no longer told from its ReplicaSet")
	}
}
