package verify_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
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
	docs := read(t, "docs/reasons.md")
	for _, match := range regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(read(t, "agent/actuals/verdict.go"), -1) {
		if actuals.Reason(match[1]).Class() == 0 {
			t.Errorf("%s lacks a row", match[1])
		}
		if !strings.Contains(docs, "## "+match[1]+"\n") && !strings.Contains(docs, "| `"+match[1]+"` |") {
			t.Errorf("docs/reasons.md lacks %s", match[1])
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

// TestTheJudgeIsGivenTheTime leaves it to the linter to check that the judge imports nothing that reads.
func TestTheJudgeIsGivenTheTime(t *testing.T) {
	for _, dir := range []string{"verify", "diagnose", "totals", "track/settle"} {
		names, _ := filepath.Glob("../" + dir + "/*.go")
		for _, name := range names {
			if found := regexp.MustCompile(`time\.(Now|Since|Until)\(`).FindString(read(t, "agent/verify/"+name)); found != "" {
				t.Errorf("%s has %s", name, found)
			}
		}
	}
}
