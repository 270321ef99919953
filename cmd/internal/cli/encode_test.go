package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAListThatIsStreamedReadsAsOneThatIsNot(t *testing.T) {
	type item struct {
		Name  string   `json:"name"`
		Lines []string `json:"lines"`
	}
	items := []item{{Name: "a", Lines: []string{"one\ntwo", "]"}}, {Name: "b"}, {Name: "\u009b"}}
	for _, as := range []format{jsonFormat, yamlFormat} {
		for count := range len(items) + 1 {
			var whole, streamed strings.Builder
			if err := encode(&whole, as, items[:count]); err != nil {
				t.Fatal(err)
			}
			if err := encodeList(&streamed, as, slices.Values(items[:count])); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(whole.String(), streamed.String()); diff != "" {
				t.Errorf("%d items as %s (-whole +streamed):\n%s", count, as, diff)
			}
		}
	}
}
