package integration

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-actuary/actuary/test/internal/manifests"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

// render returns the chart's manifests. Later arguments override earlier ones.
func render(ctx context.Context, args ...string) (string, error) {
	helm, err := tools.Go(ctx, "helm")
	if err != nil {
		return "", err
	}
	template := []string{"template", "actuary", filepath.Join(checkout, "deploy", "chart"), "--namespace", agentNamespace, "--kube-version", "1.37.0"}
	return process.Pipe(ctx, nil, helm, append(template, args...)...)
}

func TestThePlainManifestsAreNotStale(t *testing.T) {
	t.Parallel()
	want, err := render(t.Context(), "--no-hooks")
	got, _ := os.ReadFile(filepath.Join(checkout, "deploy", "manifests", "actuary.yaml"))
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Errorf("run `make manifests` (error %v):\n%s", err, diff)
	}
}

func TestChartModes(t *testing.T) {
	t.Parallel()
	for args, c := range map[string]struct{ has, lacks string }{
		"--no-hooks": {has: `maxUnavailable: 10%`, lacks: `privileged|hostPID|hostNetwork|kind: Role\b|--hold|--reassert`},
		"--set publish=false,events=false --kube-version 1.27.0":  {lacks: `patch|create\]|Admission|prune`},
		"--set cri.enabled=false,stateDir=":                       {has: `ACTUARY_NO_CRI`, lacks: `/run/|runAsUser: 0`},
		"--set cri.socket=/run/k0s/containerd.sock":               {has: `"/host/run/k0s/containerd.sock"`, lacks: `/run/crio`},
		"--set admissionPolicy.enabled=false --kube-version 1.29": {lacks: `Admission`},
		"--set hold.against={karpenter}":                          {has: `(?s)kind: Role\b.*maxSurge: 10%, maxUnavailable: 0`},
		"--set hold.against={karpenter},dryRun=true":              {has: `--dry-run`, lacks: `kind: Role\b`},
		"--set image.repository=r/a,imagePullSecrets[0].name=key": {has: `(?s)name: key.*"r/a:dev".*name: key.*"r/a:dev"`},
		"--show-only templates/prune.yaml":                        {has: `(?s)fargate.*CriticalAddonsOnly`},
		"--set prune.tolerations[0].key=dedicated":                {has: `(?s)kind: Job.*dedicated`, lacks: `CriticalAddonsOnly`},
		"--set knownWriters[0].name=nri,knownWriters[0].fields={cpuset},podMonitor.enabled=true,dashboard.enabled=true," +
			"prometheusRule.enabled=true,prometheusRule.docsURL=https://x": {has: `(?s)PodMonitor.*runbook_url: https://x/alerts.md#`},
	} {
		text, err := render(t.Context(), strings.Fields(args)...)
		if err == nil {
			_, err = manifests.Parse(text)
		}
		if err != nil || !regexp.MustCompile(c.has).MatchString(text) || c.lacks != "" && regexp.MustCompile(c.lacks).MatchString(text) {
			t.Errorf("%s: error %v; want %q and not %q in:\n%s", args, err, c.has, c.lacks, text)
		}
	}
}

func TestTheChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--kube-version 1.29.0":                        "set admissionPolicy.enabled=false",
		"--set pubish=false":                           "pubish",
		"--set hold.against={karpentr}":                "hold/against",
		"--set hold.against={karpenter},publish=false": "needs publish=true",
		"--set reassert=true,cri.enabled=false":        "needs cri.enabled=true",
	} {
		if _, err := render(t.Context(), strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", args, err, want)
		}
	}
}

func TestEachAlertHasItsSectionInTheDocs(t *testing.T) {
	t.Parallel()
	rules, _ := os.ReadFile(filepath.Join(checkout, "deploy", "chart", "files", "alerts.yaml"))
	docs, _ := os.ReadFile(filepath.Join(checkout, "docs", "alerts.md"))
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1)
	for _, alert := range alerts {
		if !strings.Contains(string(docs), "\n## "+alert[1]+"\n") || !strings.Contains(string(rules), "alerts.md#"+strings.ToLower(alert[1])+"\n") {
			t.Errorf("%s has no section, or no link to it", alert[1])
		}
	}
	if paging := strings.Count(string(rules), "{severity: critical}"); len(alerts) == 0 || paging != 1 {
		t.Errorf("%d of %d alerts page", paging, len(alerts))
	}
}
