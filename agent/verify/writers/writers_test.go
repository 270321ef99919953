package writers_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify/writers"
)

func TestAWriterCoversOnlyItsFieldsAndPods(t *testing.T) {
	known, err := writers.Parse([]byte(`[{name: nri, fields: [cpu.request], namespaces: [batch], selector: tier=low}]`))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		namespace, tier string
		field           report.Field
		want            string
	}{{"batch", "low", report.CPURequest, "nri"}, {"shop", "low", report.CPURequest, ""}, {"batch", "high", report.CPURequest, ""}, {"batch", "low", report.CPULimit, ""}} {
		if got := known.Of(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Labels: map[string]string{"tier": c.tier}}}, c.field); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestTheNodeAndThePodsAreDeclaredApart(t *testing.T) {
	known, err := writers.Parse([]byte(`[
		{name: tuner, fields: [memory.limit], node: true},
		{name: teams, fields: [cgroup], namespaces: ["team-*"]},
		{name: all, fields: [cpuset], namespaces: ["*"]}]`))
	if err != nil {
		t.Fatal(err)
	}
	in := func(namespace string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	}
	for _, c := range []struct {
		pod   *corev1.Pod
		field report.Field
		want  string
	}{
		{nil, report.MemoryLimit, "tuner"}, {in("shop"), report.MemoryLimit, ""},
		{in("team-a"), "cgroup", "teams"}, {in("shop"), "cgroup", ""},
		{in("shop"), report.CPUSet, "all"}, {nil, report.CPUSet, ""},
	} {
		if got := known.Of(c.pod, c.field); got != c.want {
			t.Errorf("%s of %v gives %q, want %q", c.field, c.pod, got, c.want)
		}
	}
}

func TestAFileAsPeopleSaveItIsRead(t *testing.T) {
	for _, text := range []string{
		"---\n- name: a\n  fields: [cpuset]\n  selector: '!tier'\n---\n",
		"\ufeff# Ours.\r\n- name: a\r\n  fields:\r\n  - cpuset\r\n",
	} {
		if known, err := writers.Parse([]byte(text)); err != nil || known.Of(&corev1.Pod{}, report.CPUSet) != "a" {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`[{name: a, fields: [cpuset], namespace: batch}]`:                   "namespace: no such key",
		"- name: a\n  fields: [cpuset]\n  selector: !tier":                  "YAML takes !tier for a tag",
		"- name: a\n  fields: [cpuset]\n  selector:":                        "selector: it is empty",
		"- name: a\n  fields: [cpuset]\n  namespaces:":                      "namespaces: it is empty",
		`[{name: a, fields: [cpuset], namespaces: []}]`:                     "namespaces: it is empty",
		"- {name: a, fields: [cpuset]}\n---\n- {name: b, fields: [cpuset]}": "line 2 starts a second YAML document",
		`[{name: a, fields: [cpu]}]`:                                        `entry 1, at line 1: fields: "cpu" is not one of`,
		`[{name: a, fields: cpuset}]`:                                       "fields: it must be a list",
		`[{name: a, fields: [hugepages-2MB]}]`:                              `"hugepages-2MB" is not one of`,
		`[{name: a, fields: [cpuset], namespaces: batch}]`:                  "namespaces: it must be a list",
		`[{name: a, fields: [cpuset], namespaces: ["a,b"]}]`:                "can match no namespace",
		`[{name: a, fields: [cpuset], namespaces: ["team-.*"]}]`:            "can match no namespace",
		`[{name: a, fields: [cpuset], selector: {matchLabels: {}}}]`:        "selector: it must be text",
		`[{name: a, fields: [cpuset], node: true, selector: a=b}]`:          "covers no pod",
		`[{name: a, name: b, fields: [cpuset]}]`:                            "each of them once",
		`[koordinator]`:                                                     "it must have keys",
		`knownWriters: [{name: a, fields: [cpuset]}]`:                       "must be a list",
		`[{name: a}]`: "needs a name and fields",
		`[{name: a, fields: [cpuset], selector: "a in"}]`: "selector: ",
	} {
		if _, err := writers.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

// FuzzParse checks that no file makes a known writer of a finding that has no field, such as an orphan.
func FuzzParse(f *testing.F) {
	f.Add(`[{name: nri, fields: [cpu.request], namespaces: [batch], selector: tier=low}]`)
	f.Add("- name: a\n  fields: [cpuset]\n- null")
	f.Fuzz(func(t *testing.T, text string) {
		if known, err := writers.Parse([]byte(text)); err == nil && known.Of(&corev1.Pod{}, "") != "" {
			t.Error("a writer covers a finding with no field")
		}
	})
}
