//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/machine"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// The names in the walk-through that differ on the suite's cluster.
const (
	walkthroughNode  = "kind-control-plane"
	walkthroughImage = "registry.k8s.io/pause:3.10"
)

// suiteHasDone stands in for the commands that make the cluster and load the image. It checks that their targets and files exist.
const suiteHasDone = `
make() { command make --dry-run "$@" >/dev/null; }
kind() { [ "$1" != load ] || test -f "$3"; }
`

// endOfStep is printed after each step, as all steps run in one shell.
const endOfStep = "--- end of step ---"

// step is an sh block of the walk-through, and the text block that follows it, if one does.
type step struct{ commands, shown string }

// TestWalkthrough runs the commands of docs/walkthrough.md, and compares what they print with what the page shows.
func TestWalkthrough(t *testing.T) {
	s := begin(t)
	page, err := os.ReadFile(filepath.Join(cluster.checkout, "docs", "walkthrough.md"))
	s.must(err)
	steps := stepsOf(strings.NewReplacer(walkthroughNode, cluster.node.Name, walkthroughImage, image.Workload).Replace(string(page)))
	if len(steps) == 0 {
		t.Fatal("the page has no commands")
	}
	s.removePlainManifests()

	ctx, cancel := context.WithTimeout(s.ctx, 3*patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", scriptOf(steps))
	shell.Dir = cluster.checkout
	path := filepath.Dir(cluster.programs["kubectl"]) + ":" + filepath.Dir(cluster.programs["helm"]) + ":" + os.Getenv("PATH")
	shell.Env = append(os.Environ(), "PATH="+path)
	out, err := process.Output(shell)

	printed := strings.Split(out, endOfStep+"\n")
	for i, step := range steps {
		if i == len(printed)-1 {
			t.Fatalf("%s\nfailed (%v):\n%s", step.commands, err, printed[i])
		}
		t.Logf("\n%s\n%s", step.commands, printed[i])
		if !patternOf(step.shown).MatchString(singleSpaced(printed[i])) {
			t.Errorf("the page shows:\n%s", step.shown)
		}
	}
}

func stepsOf(page string) (steps []step) {
	for _, block := range regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		if block[1] == "sh" {
			steps = append(steps, step{commands: block[2]})
		} else if len(steps) > 0 {
			steps[len(steps)-1].shown = block[2]
		}
	}
	return steps
}

func scriptOf(steps []step) string {
	var script strings.Builder
	script.WriteString("exec 2>&1" + suiteHasDone)
	if node, isEmulated := cluster.backend.(emulatedNode); isEmulated {
		// `docker exec NODE COMMAND` becomes ssh.
		fmt.Fprintf(&script, "docker() { shift 2; ssh -n -F %s %s \"${*@Q}\"; }\n", process.Quote(string(node.Shell)), machine.Hostname)
	}
	for _, step := range steps {
		// A command that reports a fault exits with 1, so a step whose output is shown is judged by that alone.
		onError := "set -e"
		if step.shown != "" {
			onError = "set +e"
		}
		fmt.Fprintf(&script, "%s\n%secho '%s'\n", onError, step.commands, endOfStep)
	}
	return script.String()
}

// patternOf matches text that has what is shown. Three dots stand for anything.
func patternOf(shown string) *regexp.Regexp {
	parts := strings.Split(singleSpaced(shown), "...")
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(strings.TrimSpace(part))
	}
	return regexp.MustCompile(strings.Join(parts, ".*"))
}

// singleSpaced drops the widths of columns and the breaks of lines, which depend on the node's name.
func singleSpaced(text string) string { return strings.Join(strings.Fields(text), " ") }
