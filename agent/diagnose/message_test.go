package diagnose

import (
	"os"
	"regexp"
	"testing"

	"github.com/kube-actuary/actuary/agent/verify"
)

func TestEachDetailHasItsWords(t *testing.T) {
	source, err := os.ReadFile("../verify/detail.go")
	if err != nil {
		t.Fatal(err)
	}
	declared := regexp.MustCompile(`Detail = "(\w+)"`).FindAllSubmatch(source, -1)
	for _, match := range declared {
		if summaries[verify.Detail(match[1])] == nil {
			t.Errorf("%s has no words", match[1])
		}
	}
	// A plain mismatch has no detail.
	if len(summaries) != len(declared)+1 {
		t.Errorf("%d details have %d summaries", len(declared), len(summaries))
	}
}
