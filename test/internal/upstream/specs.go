// Package upstream runs Kubernetes' own end-to-end specs of in-place resize, and keeps their results.
package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// resizeFocus selects the specs of resize and of pod-level resources.
const resizeFocus = "InPlace Resize|Pod Level Resources"

// Spec is the full name of one of Kubernetes' specs.
type Spec string

// Namespace is where the spec's pods run. It also names the spec's files.
func (s Spec) Namespace() string { return fmt.Sprintf("spec-%.4x", sha256.Sum256([]byte(s))) }

// NeedsAlphaGate reports whether the spec tests a feature that is off by default.
func (s Spec) NeedsAlphaGate() bool { return strings.Contains(string(s), "[Alpha]") }

// Causes reports whether the spec brings about a finding on purpose. Those that do shrink a memory limit below
// what is in use, and expect kubelet to refuse.
func (s Spec) Causes(reason actuals.Reason) bool {
	return reason == actuals.ResizeFailed && strings.Contains(string(s), "memory limit below usage")
}

// State is Ginkgo's verdict on a spec, such as "passed" or "failed".
type State string

// The states that are no failure. A spec skips itself on a node that lacks what it tests.
const (
	Passed  State = "passed"
	Skipped State = "skipped"
)

// Program is the path of test/tools/resizespecs, built.
type Program string

// List returns the resize specs. They are ordered by a hash, so that the first few are a sample of all kinds.
func (p Program) List(ctx context.Context) ([]Spec, error) {
	reports, _, err := p.ginkgo(ctx, "-ginkgo.dry-run", "-ginkgo.focus="+resizeFocus)
	if err != nil {
		return nil, err
	}
	var specs []Spec
	for _, report := range reports {
		if report.State == Passed {
			specs = append(specs, report.spec())
		}
	}
	slices.SortFunc(specs, func(a, b Spec) int { return strings.Compare(a.Namespace(), b.Namespace()) })
	return slices.Compact(specs), nil
}

// Run runs one spec in a cluster, and returns its state and all that it printed.
func (p Program) Run(ctx context.Context, spec Spec, kubeconfig string) (State, string, error) {
	focus := regexp.QuoteMeta(string(spec)) + "$"
	reports, output, err := p.ginkgo(ctx, "-ginkgo.v", "-ginkgo.focus="+focus, "-kubeconfig="+kubeconfig, "-spec-namespace="+spec.Namespace())
	for _, report := range reports {
		if report.spec() == spec {
			return report.State, output, nil
		}
	}
	return "", output, errors.Join(err, fmt.Errorf("%s did not report on %q", p, spec))
}

// specReport is the part of Ginkgo's JSON report on a spec that is read.
type specReport struct {
	ContainerHierarchyTexts []string
	LeafNodeText            string
	State                   State
}

func (r specReport) spec() Spec {
	texts := append(slices.Clone(r.ContainerHierarchyTexts), r.LeafNodeText)
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" })
	return Spec(strings.Join(texts, " "))
}

// ginkgo runs the program. If a spec fails, it returns an error as well as the reports.
func (p Program) ginkgo(ctx context.Context, args ...string) ([]specReport, string, error) {
	dir, err := os.MkdirTemp("", "resizespecs")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "report.json")
	args = append(args, "-ginkgo.no-color", "-ginkgo.silence-skips", "-ginkgo.json-report="+file)
	output, failure := process.Output(exec.CommandContext(ctx, string(p), args...))
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, output, errors.Join(failure, err)
	}
	var suites [1]struct{ SpecReports []specReport }
	err = json.Unmarshal(text, &suites)
	return suites[0].SpecReports, output, errors.Join(failure, err)
}
