package render

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func tableAt(columns int, header []string, rows ...[]cell) string {
	var out strings.Builder
	NewPage(&out, Terminal{Columns: columns}).list(header, rows)
	return out.String()
}

func TestATableMovesWhatDoesNotFitToALineOfItsOwn(t *testing.T) {
	const note = "the kernel has 32Mi, and kubelet allocated 256Mi to the container"
	for name, c := range map[string]struct {
		columns, nameLength, lines int
	}{
		"a pipe has one line for each row": {columns: 0, nameLength: 200, lines: 2},
		"a wide terminal has too":          {columns: 200, nameLength: 60, lines: 2},
		"the note wraps beside its row":    {columns: 80, nameLength: 20, lines: 3},
		"the note goes below its row":      {columns: 80, nameLength: 60, lines: 4},
		"the name goes above its row":      {columns: 80, nameLength: 78, lines: 6},
	} {
		t.Run(name, func(t *testing.T) {
			node := strings.Repeat("n", c.nameLength)
			text := tableAt(c.columns, []string{"NAME", "STATE", "NOTE"}, cells(node, "Drift", note))
			if strings.Count(text, "\n") != c.lines || !strings.Contains(text, node) {
				t.Errorf("want %d lines and the whole name:\n%s", c.lines, text)
			}
		})
	}
}

func TestATableFitsAndKeepsNamesAndNotes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		columns := rapid.IntRange(narrowest, 200).Draw(t, "columns")
		name := rapid.StringMatching(`[a-m]{1,253}`).Draw(t, "name")
		values := rapid.SliceOfN(rapid.StringMatching(`[0-9]{0,30}`), 0, 10).Draw(t, "values")
		note := rapid.StringMatching(`([n-zé]{1,90} ){0,6}`).Draw(t, "note")
		row := append(append([]string{name}, values...), note)
		text := tableAt(columns, strings.Split(strings.Repeat("H", len(row)), ""), cells(row...))
		for line := range strings.Lines(text) {
			if utf8.RuneCountInString(line) > columns+1 {
				t.Fatalf("wider than %d columns:\n%s", columns, text)
			}
		}
		noLayout := strings.NewReplacer(" ", "", "\n", "")
		if kept := noLayout.Replace(text); !strings.Contains(kept, name) || !strings.Contains(kept, noLayout.Replace(note)) {
			t.Fatalf("lost some of the name or the note:\n%s", text)
		}
	})
}
