package verify_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/verify"
	"github.com/kube-actuary/actuary/agent/verify/reason"
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEachReasonHasARowAndIsDocumented(t *testing.T) {
	declared := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(read(t, "agent/actuals/verdict.go"), -1)
	if len(declared) != len(reason.All()) {
		t.Errorf("%d reasons are declared, and the table has %d rows", len(declared), len(reason.All()))
	}
	docs := read(t, "docs/reasons.md")
	for _, match := range declared {
		row := reason.Of(actuals.Reason(match[1]))
		if row.Class == 0 || (row.State == actuals.Drift && row.Advice == "") {
			t.Errorf("%s lacks a row, or advice in it", row.Reason)
		}
		if !strings.Contains(docs, "## "+match[1]+"\n") && !strings.Contains(docs, "| `"+match[1]+"` |") {
			t.Errorf("docs/reasons.md lacks %s", row.Reason)
		}
	}
}

func TestEachCauseIsDocumented(t *testing.T) {
	docs := read(t, "docs/reasons.md")
	for _, cause := range verify.Causes() {
		if !strings.Contains(docs, "`"+string(cause)+"`") {
			t.Errorf("docs/reasons.md lacks the cause %s", cause)
		}
	}
}

func TestEachSettingIsDocumentedAndInTheChartsSchema(t *testing.T) {
	for _, setting := range observation.Settings() {
		name := strings.TrimSuffix(string(setting.Field), "*")
		for _, file := range []string{"docs/how-it-works.md", "deploy/chart/values.schema.json"} {
			if !strings.Contains(read(t, file), name) {
				t.Errorf("%s lacks the setting %s", file, setting.Field)
			}
		}
	}
}

// TestVerifyReadsNothing allows the packages cgroup and cri, of which verify takes only values and parsers.
func TestVerifyReadsNothing(t *testing.T) {
	own, _ := filepath.Glob("*.go")
	below, _ := filepath.Glob("*/*.go")
	forbidden := regexp.MustCompile(`"(os|net|net/http|os/exec|.*/agent/(observe|track|publish|act)(/[^"]*)?)"\n|time\.(Now|Since|Until)\(|cgroup\.(Open|Hierarchy)|cri\.(Dial|Find|Client)`)
	for _, name := range slices.Concat(own, below) {
		if found := forbidden.FindString(read(t, "agent/verify/"+name)); found != "" && !strings.HasSuffix(name, "_test.go") {
			t.Errorf("%s has %s", name, found)
		}
	}
}
