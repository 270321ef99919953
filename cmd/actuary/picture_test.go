package main

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// pictureOf draws a terminal of 100 columns that shows some text. The values in brackets are red.
func pictureOf(text string) string {
	const width, margin, lineHeight = 820, 16, 17
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	height := len(lines)*lineHeight + 2*margin
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d"`, width, height)
	fmt.Fprintln(&svg, ` font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13" fill="#e6edf3">`)
	fmt.Fprintln(&svg, `<rect width="100%" height="100%" rx="8" fill="#0d1117"/>`)
	bracketed := regexp.MustCompile(`\[\S+\]`)
	for i, line := range lines {
		marked := bracketed.ReplaceAllString(html.EscapeString(line), `<tspan fill="#ff7b72" font-weight="bold">$0</tspan>`)
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" xml:space=\"preserve\">%s</text>\n", margin, margin+(i+1)*lineHeight-4, marked)
	}
	return svg.String() + "</svg>\n"
}

func TestThePictureInTheREADMEShowsRealOutput(t *testing.T) {
	const file, arguments = "../../docs/explain.svg", "explain update-ignored --demo"
	output, err := exec.CommandContext(t.Context(), "actuary", strings.Fields(arguments)...).Output()
	if len(output) == 0 {
		t.Fatal(err)
	}
	want := pictureOf("$ bin/actuary " + arguments + "\n" + string(output))
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(file); string(got) != want {
		t.Errorf("run `go test ./cmd/actuary -update`, as %s does not show:\n%s", file, output)
	}
}

// The e2e suite runs the walk-through, which has the README's resize.
func TestTheREADMEShowsRealOutput(t *testing.T) {
	readme, readmeErr := os.ReadFile("../../README.md")
	walkthrough, walkthroughErr := os.ReadFile("../../docs/walkthrough.md")
	examples := regexp.MustCompile("(?s)```console\n\\$ (bin/|kubectl )actuary ([^\n]*)\n(.*?)```").FindAllStringSubmatch(string(readme), -1)
	if len(examples) == 0 || walkthroughErr != nil {
		t.Fatalf("found no example: %v, %v", readmeErr, walkthroughErr)
	}
	for _, example := range examples {
		output := walkthrough
		if example[1] == "bin/" {
			output, _ = exec.CommandContext(t.Context(), "actuary", strings.Fields(example[2])...).Output()
		}
		if !strings.Contains(string(output), example[3]) {
			t.Errorf("`actuary %s` does not print what README.md shows:\n%s", example[2], example[3])
		}
	}
}
