package stubfleet

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/tools"
)

// What the pod f-ctr of the recorded reply is named by.
const (
	recordedUID       = "74241bc7_508f_4a6b_b7bd_b24e69ec6427"
	recordedContainer = "254d9a83b0d5430d76bed37a2c73844363a68c52ceffabb04ac7cc5000971010"
	recordedSandbox   = "89b9b34ba504f872390c875e3d724183c1f1a65f61ce557eb0c1d2c93b8cea94"
	// recordedFault is the wrong memory limit of its container.
	recordedFault = " 6.7108864e+07\n"
)

// replyPart is some lines of kubelet's reply, followed by the lines of the same series that each pod has.
type replyPart struct{ once, perPod string }

// readReply cuts up what a real kubelet served, so that a reply can be made for any pods.
func readReply() ([]replyPart, error) {
	checkout, err := tools.Checkout()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(checkout, "agent/plugin/cadvisor/testdata/five-faults.tar.gz"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	archive := tar.NewReader(unpacked)
	if header, err := archive.Next(); err != nil || header.Name != "cadvisor.txt" {
		return nil, fmt.Errorf("%s does not start with cadvisor.txt: %w", file.Name(), err)
	}
	text, err := io.ReadAll(archive)
	isOfAPod := regexp.MustCompile(`-pod[0-9a-f_]+\.slice`)
	var parts []replyPart
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "# HELP") {
			parts = append(parts, replyPart{})
		}
		switch last := &parts[len(parts)-1]; {
		case strings.Contains(line, recordedUID):
			last.perPod += line
		case !isOfAPod.MatchString(line):
			last.once += line
		}
	}
	return parts, err
}

// serveMetrics compresses its reply, as kubelet does.
func (f *Fleet) serveMetrics(response http.ResponseWriter, node int) {
	response.Header().Set("Content-Encoding", "gzip")
	compressed, _ := gzip.NewWriterLevel(response, gzip.BestSpeed)
	defer compressed.Close()
	out := bufio.NewWriterSize(compressed, 64<<10)
	defer out.Flush()
	var renamers []*strings.Replacer
	for pod := node * f.PodsPerNode; pod < (node+1)*f.PodsPerNode; pod++ {
		limit := " 2.68435456e+08\n"
		if f.Troubles[node] == WrongLimit && pod%f.PodsPerNode == 0 {
			limit = recordedFault
		}
		renamers = append(renamers, strings.NewReplacer(
			recordedUID, strings.ReplaceAll(string(uidOf(pod)), "-", "_"), recordedContainer, containerOf(pod), recordedSandbox, fmt.Sprintf("5%063x", pod),
			`"f-ctr"`, `"`+podName(pod)+`"`, recordedFault, limit,
		))
	}
	var sent int
	for _, part := range f.reply {
		n, _ := out.WriteString(part.once)
		sent += n
		for _, renamer := range renamers {
			n, _ = renamer.WriteString(out, part.perPod)
			sent += n
		}
	}
	f.count(func(counts *Counts) { counts.MetricsBytes += sent })
}
