package integration

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

// everything turns on each template of the chart.
const everything = "controller.enabled=true,controller.reserve=true,hold.against={karpenter,cluster-autoscaler},knownWriters[0].name=nri,knownWriters[0].fields={cpuset}," +
	"podMonitor.enabled=true,metrics.token=t,prometheusRule.enabled=true,dashboard.enabled=true,networkPolicy.enabled=true,openshift.enabled=true"

func renderObjects(t *testing.T, args ...string) (string, []*unstructured.Unstructured) {
	t.Helper()
	text, err := render(t.Context(), args...)
	if err != nil {
		t.Fatal(err)
	}
	objects, err := manifests.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return text, objects
}

// podOf returns the metadata and spec of the pod that an object is or makes.
func podOf(object *unstructured.Unstructured) (pod *unstructured.Unstructured, ok bool) {
	if object.GetKind() == "Pod" {
		return object, true
	}
	template, ok, _ := unstructured.NestedMap(object.Object, "spec", "template")
	return &unstructured.Unstructured{Object: template}, ok
}

func TestTheChartRendersTheSameTwice(t *testing.T) {
	t.Parallel()
	first, _ := renderObjects(t, "--set", everything)
	if second, _ := renderObjects(t, "--set", everything); first != second {
		t.Errorf("first:\n%s\nsecond:\n%s", first, second)
	}
}

func TestTheSharedValuesReachEveryObject(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("0", 64)
	text, objects := renderObjects(t, "--set", everything, "--set", "fullnameOverride=other,namespaceOverride=elsewhere,commonLabels.team=a,podLabels.tier=b",
		"--set", "global.imageRegistry=mirror.example,global.imagePullSecrets={login},image.digest="+digest)
	for _, object := range objects {
		what := object.GetKind() + " " + object.GetName()
		inOtherNamespace := !slices.Contains([]string{"", "elsewhere", "kube-public"}, object.GetNamespace())
		if !strings.HasPrefix(object.GetName(), "other") || inOtherNamespace || object.GetLabels()["team"] != "a" {
			t.Errorf("%s is in namespace %q and has the labels %v", what, object.GetNamespace(), object.GetLabels())
		}
		pod, ok := podOf(object)
		if !ok {
			continue
		}
		for _, want := range []string{`"team":"a"`, `"tier":"b"`, `"app.kubernetes.io/name":"actuary"`, `{"name":"login"}`, `"mirror.example/actuary:dev@` + digest} {
			if !strings.Contains(asJSON(pod.Object), want) {
				t.Errorf("the pod of %s lacks %s", what, want)
			}
		}
	}
	reference := regexp.MustCompile(`(?m)[{ ](name|namespace|serviceAccountName|policyName|secretName): "?actuary[-a-z]*"?[,}]?$|serviceaccount:actuary|:actuary'|, namespace: "?actuary`)
	for _, line := range strings.Split(text, "\n") {
		// The group of alert rules has the product's name, and refers to no object.
		if reference.MatchString(line) && strings.TrimSpace(line) != "- name: actuary" {
			t.Errorf("this refers to a default name: %s", line)
		}
	}
}

func TestOnOpenShiftOnlyTheAgentNamesAUser(t *testing.T) {
	t.Parallel()
	_, objects := renderObjects(t, "--set", everything)
	for _, object := range objects {
		pod, ok := podOf(object)
		if !ok {
			continue
		}
		// The default SCC refuses a fixed user, and ours refuses SELinux options that lack the namespace's level.
		spec := asJSON(pod.Object)
		isAgent := object.GetKind() == "DaemonSet"
		if strings.Contains(spec, "runAsUser") != isAgent || strings.Contains(spec, "seLinuxOptions") {
			t.Errorf("%s %s: %s", object.GetKind(), object.GetName(), spec)
		}
	}
}

// copyChart copies the chart to a directory.
func copyChart(t *testing.T, dir string) {
	t.Helper()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(checkout, "deploy", "chart"))); err != nil {
		t.Fatal(err)
	}
}

func renderAt(t *testing.T, chart string, args ...string) string {
	t.Helper()
	helm, err := tools.Go(t.Context(), "helm")
	if err != nil {
		t.Fatal(err)
	}
	text, err := process.Pipe(t.Context(), nil, helm, append([]string{"template", "release", chart, "--kube-version", "1.37.0"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestTheChartWorksAsASubchart(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	copyChart(t, filepath.Join(parent, "charts", "actuary"))
	err := tools.WriteFiles(parent, map[string]string{
		"Chart.yaml":  "{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{name: actuary, version: '*', condition: actuary.enabled}]}",
		"values.yaml": "{global: {imageRegistry: mirror.example, theirs: 1}, actuary: {enabled: true}}",
	})
	if err != nil {
		t.Fatal(err)
	}
	if text := renderAt(t, parent); !strings.Contains(text, `image: "mirror.example/actuary:dev"`) {
		t.Errorf("the global registry is not used:\n%s", text)
	}
	if text := renderAt(t, parent, "--namespace", agentNamespace); strings.Contains(text, "portforward") {
		t.Error("the Role for diagnosis reaches the parent's pods")
	}
	if text := renderAt(t, parent, "--set", "actuary.enabled=false"); strings.TrimSpace(text) != "" {
		t.Errorf("the disabled subchart gives:\n%s", text)
	}
	if text, objects := renderObjects(t, "--set", everything, "--set", "enabled=false"); len(objects) > 0 {
		t.Errorf("the disabled chart gives:\n%s", text)
	}
}

// `helm upgrade --reuse-values` renders the new templates with the installed chart's values.yaml in place of their own.
func TestAValueThatAReleaseLackedTakesItsDefault(t *testing.T) {
	t.Parallel()
	releases, err := filepath.Glob(filepath.Join("testdata", "values-*.yaml"))
	if err != nil || len(releases) < 2 {
		t.Fatalf("the released values are %q (error: %v)", releases, err)
	}
	// This template shows the values that no other uses yet.
	allValues := map[string]string{"templates/values.yaml": `{{ $_ := include "actuary.enabled" . }}values: {{ toYaml .Values | nindent 2 }}`}
	for _, release := range releases {
		fresh := t.TempDir()
		upgraded := t.TempDir()
		copyChart(t, fresh)
		copyChart(t, upgraded)
		released, err := os.ReadFile(release)
		err = errors.Join(err, tools.WriteFiles(fresh, allValues), tools.WriteFiles(upgraded, allValues))
		if err = errors.Join(err, os.WriteFile(filepath.Join(upgraded, "values.yaml"), released, 0o600)); err != nil {
			t.Fatal(err)
		}
		for _, values := range []string{"publish=true", everything} {
			want := renderAt(t, fresh, "--values", release, "--set", values)
			if diff := cmp.Diff(want, renderAt(t, upgraded, "--set", values)); diff != "" {
				t.Errorf("from %s with %s (-fresh +upgraded); is files/defaults.yaml stale?\n%s", release, values, diff)
			}
		}
	}
}

func TestNullStillRemovesADefault(t *testing.T) {
	t.Parallel()
	text, _ := renderObjects(t, "--show-only", "templates/daemonset.yaml", "--set", "affinity=null,nodeSelector=null,tolerations=null,stateDir=null,priorityClassName=null")
	if kept := regexp.MustCompile(`affinity:|nodeSelector:|tolerations:|/var/lib/actuary|priorityClassName:`).FindString(text); kept != "" {
		t.Errorf("%s is still there:\n%s", kept, text)
	}
}

// `helm test --logs` prints a pod's log once for each hook.
func TestHelmTestHasOneHook(t *testing.T) {
	t.Parallel()
	if text, _ := renderObjects(t); len(regexp.MustCompile(`helm.sh/hook"?: ?"?test\b`).FindAllString(text, -1)) != 1 {
		t.Errorf("want one hook for the test:\n%s", text)
	}
}
