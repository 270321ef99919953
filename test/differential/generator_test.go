package differential

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/test/internal/process"
)

var (
	generate = flag.Int("generate", 0, "how many pods to take from each release's own code, in place of the samples")
	seed     = flag.Uint64("seed", 1, "the seed of those pods")
	update   = flag.Bool("update", false, "save those pods as the samples")
)

// release is one of Kubernetes, as test/tools/podcgroups pins it.
type release struct{ minor, patch int }

func releases() []release { return []release{{33, 5}, {34, 3}, {35, 0}, {36, 2}, {37, 2}, {38, 0}} }

func (r release) String() string { return fmt.Sprintf("1.%d", r.minor) }

func (r release) kubeletVersion() string { return fmt.Sprintf("v1.%d.%d", r.minor, r.patch) }

func (r release) sampleFile() string { return filepath.Join("testdata", r.String()+".jsonl.gz") }

// generatedPod is a pod that the API server would admit, and what kubelet asks for its cgroup. Zero is no limit.
type generatedPod struct {
	Spec     corev1.PodSpec     `json:"spec"`
	QOSClass corev1.PodQOSClass `json:"qosClass"`
	settings
}

// pods returns a release's pods as JSON, one a line.
func (r release) pods(t *testing.T) *json.Decoder {
	t.Helper()
	if *generate == 0 {
		return json.NewDecoder(r.readSample(t))
	}
	lines := r.runGenerator(t)
	if *update {
		r.writeSample(t, lines)
	}
	return json.NewDecoder(bytes.NewReader(lines))
}

func (r release) runGenerator(t *testing.T) []byte {
	t.Helper()
	args := []string{"run", "-modfile=" + r.String() + ".mod", "-tags=kubernetes" + r.String()}
	// The test nodes build the later releases, whose packages are then in Go's cache. The others are built for
	// this test alone, and optimizing them would take longer than it saves.
	const oldestBuiltForNodes = 36
	if r.minor < oldestBuiltForNodes {
		args = append(args, "-gcflags=all=-N -l -dwarf=false", "-gcflags=std=")
	}
	generator := exec.CommandContext(t.Context(), "go", append(args, ".", fmt.Sprint("-pods=", *generate), fmt.Sprint("-seed=", *seed))...)
	generator.Dir = filepath.Join("..", "tools", "podcgroups")
	generator.Env = append(os.Environ(), "CGO_ENABLED=0")
	// Go chooses its toolchain by go.mod, whatever -modfile says.
	const firstWithGo127 = 38
	if r.minor >= firstWithGo127 {
		generator.Env = append(generator.Env, "GOTOOLCHAIN=go1.27.3")
	}
	lines, err := process.Output(generator)
	must(t, err)
	return []byte(lines)
}

func (r release) readSample(t *testing.T) io.Reader {
	t.Helper()
	packed, err := os.ReadFile(r.sampleFile())
	must(t, err)
	lines, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	return lines
}

func (r release) writeSample(t *testing.T, lines []byte) {
	t.Helper()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(lines)
	must(t, err)
	must(t, packer.Close())
	must(t, os.WriteFile(r.sampleFile(), packed.Bytes(), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
