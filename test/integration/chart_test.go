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
	want, err := render(t.Context(), "--no-hooks", "--set", "test.enabled=false", "--kube-version", "1.33.0")
	got, _ := os.ReadFile(filepath.Join(checkout, "deploy", "manifests", "actuary.yaml"))
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Errorf("run `make manifests` (error %v):\n%s", err, diff)
	}
	values, _ := os.ReadFile(filepath.Join(checkout, "deploy", "chart", "values.yaml"))
	defaults, err := os.ReadFile(filepath.Join(checkout, "deploy", "chart", "files", "defaults.yaml"))
	if diff := cmp.Diff(string(values), string(defaults)); err != nil || diff != "" {
		t.Errorf("run `make manifests` (error %v):\n%s", err, diff)
	}
}

func TestChartModes(t *testing.T) {
	t.Parallel()
	for args, c := range map[string]struct{ has, lacks string }{
		"--no-hooks": {has: `maxUnavailable: 10%`, lacks: `privileged|hostPID|hostNetwork|\[pods\], verbs: \[patch\]|--hold=|--reassert`},
		"--set publish=false,events=false --kube-version 1.27.0":          {lacks: `patch|create\]|Admission|prune`},
		"--set cri.enabled=false,stateDir=":                               {has: `ACTUARY_NO_CRI`, lacks: `/run/c|cri-reader|share-state|runAsUser: 0`},
		"--set cri.socket=/run/k0s/containerd.sock":                       {has: `"--cri-socket=/host/run/k0s/containerd.sock"`, lacks: `/run/crio`},
		"--set admissionPolicy.enabled=false --kube-version 1.29":         {has: `(?s)--conditions=false.*--holds=false`, lacks: `Admission`},
		"--set hold.against={karpenter}":                                  {has: `(?s)kind: Role\n.*\[pods/status\], verbs: \[update\].*maxSurge: 10%, maxUnavailable: 0`},
		"--no-hooks --set hold.against={karpenter},dryRun=true":           {has: `--dry-run`, lacks: `\[pods\], verbs: \[patch\]`},
		"--set image.repository=r/a,imagePullSecrets[0].name=key":         {has: `(?s)"key".*"r/a:dev".*"key".*"r/a:dev"`},
		"--show-only templates/prune.yaml":                                {has: `(?s)fargate.*CriticalAddonsOnly`},
		"--set prune.tolerations[0].key=dedicated,watchdog.enabled=false": {has: `(?s)kind: Job.*dedicated`, lacks: `CriticalAddonsOnly|actuary-watchdog`},

		"--set nameWriters=true,openshift.enabled=true": {has: `(?s)hostPID: true.*--name-writers.*add:\s+- SYS_ADMIN\s+drop:\s+- ALL.*allowHostPID: true`},

		"--show-only templates/rbac.yaml":               {has: `impersonate:associated-node`, lacks: `\[pods\], verbs: \[get, list, watch`},
		"--kube-version 1.35.9":                         {lacks: `impersonate|CONFINE`},
		"--kube-version 1.36.0-gke.1":                   {has: `(?s)impersonate.*CONFINE`},
		"--kube-version 1.35.9 --set confineReads=true": {has: `(?s)impersonate.*CONFINE`},
		"--set confineReads=false":                      {lacks: `impersonate|CONFINE`},
		"--set reassert=true":                           {has: `(?s)- --reassert.*- cri-reader\s+- --reassert`},

		"--set image.tag=20260101":                                   {has: `"actuary:20260101"`},
		"--set-json image.tag=20260101":                              {has: `"actuary:20260101"`},
		"--show-only templates/rbac.yaml --namespace actuary-system": {has: `portforward`},
		"--show-only templates/rbac.yaml --namespace kube-system":    {lacks: `portforward`},
		"--namespace kube-system --set diagnoseRole.enabled=true":    {has: `portforward`},
		"--set podConditions=off":                                    {has: `(?s)actuary/pod-conditions: "off".*--pod-conditions=off`, lacks: `verbs: \[update\]`},
		"--set prometheusRule.enabled=true,watchdog.enabled=false":   {has: `ActuaryLongHold`, lacks: `WatchdogDown|- --watchdog`},

		"--set priorityClassName=": {lacks: `ResourceQuota|priorityClassName`},
		"--set controller.enabled=true,controller.priorityClassName=system-cluster-critical":      {has: `"system-node-critical", "system-cluster-critical"`},
		"--set appArmorProfile.type=Unconfined":                                                   {has: `appArmorProfile: {"type":"Unconfined"}`},
		"--namespace kube-system":                                                                 {lacks: `ResourceQuota`},
		"--set seLinuxOptions.type=spc_t":                                                         {has: `seLinuxOptions: {"type":"spc_t"}`, lacks: `SecurityContextConstraints`},
		"--api-versions security.openshift.io/v1":                                                 {has: `(?s)required-scc: "actuary".*RunAsAny.*"spc_t"`},
		"--api-versions security.openshift.io/v1 --set openshift.enabled=false":                   {lacks: `openshift`},
		"--set openshift.enabled=true,cri.enabled=false,stateDir=":                                {has: `MustRunAsRange`, lacks: `spc_t|runAsUser: \d`},
		"--set updateStrategy.type=OnDelete":                                                      {has: `type: OnDelete`, lacks: `maxUnavailable`},
		"--set extraArgs={--one},extraEnv[0].name=TWO":                                            {has: `(?s)- "--one".*- name: TWO`},
		"--set nameOverride=short":                                                                {has: `serviceAccountName: "short"`},
		"--set global.imageRegistry=a.example,image.repository=b.example/actuary":                 {has: `"b.example/actuary:dev"`, lacks: `a.example`},
		"--set networkPolicy.enabled=true,networkPolicy.metricsFrom[0].ipBlock.cidr=192.0.2.0/24": {has: `(?s)port: 9464.*192.0.2.0/24.*port: 6443`},
		"--set knownWriters[0].name=nri,knownWriters[0].fields={cpuset},podMonitor.enabled=true,metrics.token=t,dashboard.enabled=true," +
			"prometheusRule.enabled=true,prometheusRule.docsURL=https://x": {has: `(?s)PodMonitor.*runbook_url: https://x/reference.md#`},
	} {
		text, err := render(t.Context(), strings.Fields(args)...)
		if err == nil {
			_, err = manifests.Parse(text)
		}
		if err != nil || !regexp.MustCompile(c.has).MatchString(text) || (c.lacks != "" && regexp.MustCompile(c.lacks).MatchString(text)) {
			t.Errorf("%s: error %v; want %q and not %q in:\n%s", args, err, c.has, c.lacks, text)
		}
	}
}

func TestTheChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--kube-version 1.29.0":                        "set admissionPolicy.enabled=false",
		"--set podMonitor.enabled=true":                "Set metrics.tokenSecret",
		"--set metrics.token=a,metrics.tokenSecret=b":  "only one of",
		"--set image.digest=0123":                      "image/digest",
		"--set extraArgs={--pod-conditions=off}":       "Set podConditions",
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
	rules, err := render(t.Context(), "--set", "prometheusRule.enabled=true,prometheusRule.docsURL=https://example.com/docs/")
	unlinked, unlinkedErr := render(t.Context(), "--set", "prometheusRule.enabled=true")
	if err != nil || unlinkedErr != nil || strings.Contains(unlinked, "runbook_url") {
		t.Fatalf("errors %v and %v; want no runbook link without docsURL in:\n%s", err, unlinkedErr, unlinked)
	}
	docs, _ := os.ReadFile(filepath.Join(checkout, "docs", "reference.md"))
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	for _, alert := range alerts {
		if !strings.Contains(string(docs), "\n### "+alert[1]+"\n") || !strings.Contains(rules, "https://example.com/docs/reference.md#"+strings.ToLower(alert[1])+"\n") {
			t.Errorf("%s has no section, or no link to it", alert[1])
		}
	}
	if paging := strings.Count(rules, "severity: critical\n"); len(alerts) == 0 || paging != 1 {
		t.Errorf("%d of %d alerts page", paging, len(alerts))
	}
}
