package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// TestTheDocsNameOnlyWhatExists checks each link, and each test that a page cites.
func TestTheDocsNameOnlyWhatExists(t *testing.T) {
	checkout := os.DirFS("../..")
	pages := map[string]string{}
	tests := strings.Builder{}
	err := fs.WalkDir(checkout, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || (path.Ext(name) != ".md" && !strings.HasSuffix(name, "_test.go")) {
			return err
		}
		text, err := fs.ReadFile(checkout, name)
		if path.Ext(name) == ".md" {
			pages[name] = string(text)
		} else {
			tests.Write(text)
		}
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	for name, text := range pages {
		for _, cited := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark)\\w+)`").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(tests.String(), "func "+cited[1]+"(") {
				t.Errorf("%s cites %s, and there is no such test", name, cited[1])
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(text, -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			heading := "# " + strings.ReplaceAll(link[2], "-", " ") + "\n"
			if _, err := fs.Stat(checkout, target); err != nil || (link[2] != "" && !strings.Contains(strings.ToLower(pages[target]), heading)) {
				t.Errorf("%s has the dead link %s", name, link[0])
			}
		}
	}
}
