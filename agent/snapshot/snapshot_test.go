package snapshot_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/agent/track"
)

// files is a snapshot's files, by path.
type files map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func unpack(archive []byte) files {
	all := files{}
	entries := tar.NewReader(must(gzip.NewReader(bytes.NewReader(archive))))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		if must(header, err).Typeflag == tar.TypeReg {
			all[strings.TrimPrefix(header.Name, "./")] = string(must(io.ReadAll(entries)))
		}
	}
}

func recording() files {
	return unpack(must(os.ReadFile("../testdata/recordings/jobs-1.37-lingering.tar.gz")))
}

func (f files) pack(extra ...*tar.Header) []byte {
	var archive bytes.Buffer
	compressed := must(gzip.NewWriterLevel(&archive, gzip.BestSpeed))
	entries := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		must(0, entries.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name]))}))
		must(io.WriteString(entries, f[name]))
	}
	for _, header := range extra {
		must(0, entries.WriteHeader(header))
	}
	// An extra header may promise more than follows, which Close objects to.
	_ = entries.Close()
	must(0, compressed.Close())
	return archive.Bytes()
}

func (f files) asFS() fstest.MapFS {
	copied := fstest.MapFS{}
	for name, content := range f {
		copied[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return copied
}

func verify(archive []byte, node string) (*report.Report, error) {
	recorded, err := snapshot.Read(bytes.NewReader(archive), node)
	if err != nil {
		return nil, err
	}
	return track.Recorded(recorded.Observation, track.Options{}), nil
}

func (f files) pods() []corev1.Pod {
	var list corev1.PodList
	must(0, json.Unmarshal([]byte(f["pods.json"]), &list))
	return list.Items
}

func asJSON[T any](value T) string { return string(must(json.Marshal(value))) }

func oneAfterAnother(array string) string {
	var objects []json.RawMessage
	must(0, json.Unmarshal([]byte(array), &objects))
	var text strings.Builder
	for _, object := range objects {
		fmt.Fprintf(&text, "%s\n", object)
	}
	return text.String()
}

func (f files) edit(change func(string) string) {
	for name, content := range f {
		f[name] = change(content)
	}
}

// emptyCgroups does what tar does to /sys/fs/cgroup.
func (f files) emptyCgroups() {
	for name := range f {
		if strings.HasPrefix(name, "cgroup/") {
			f[name] = ""
		}
	}
}

func (f files) addStranger() {
	stranger := f.pods()[0]
	stranger.UID = "stranger"
	stranger.Spec.NodeName = "node-2"
	f["pods.json"] = asJSON(corev1.PodList{Items: append(f.pods(), stranger)})
}

func TestFormsThatPeopleProduceGiveTheSameReport(t *testing.T) {
	want := must(verify(recording().pack(), ""))
	asYAML := func(text string) string { return string(must(yaml.JSONToYAML([]byte(text)))) }
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) func(files) {
		return func(f files) {
			f.edit(func(text string) string { return must(unicode.UTF16(order, mark).NewEncoder().String(text)) })
		}
	}
	for name, change := range map[string]func(files){
		"a PodList":              func(f files) { f["pods.json"] = asJSON(corev1.PodList{Items: f.pods()}) },
		"single Pods":            func(f files) { f["pods.json"] = oneAfterAnother(asJSON(f.pods())) },
		"YAML":                   func(f files) { f["pods.json"] = "# pods\n---\n" + asYAML(f["pods.json"]) },
		"pods.yaml":              func(f files) { f["pods.yaml"] = asYAML(f["pods.json"]); delete(f, "pods.json") },
		"a BOM":                  func(f files) { f.edit(func(text string) string { return "\ufeff" + text }) },
		"CRLF":                   func(f files) { f.edit(func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }) },
		"PowerShell's UTF-16":    utf16(unicode.LittleEndian, unicode.UseBOM),
		"crictl objects in turn": func(f files) { f["cri/containers.json"] = oneAfterAnother(f["cri/containers.json"]) },
		"a time with an offset":  func(f files) { f["snapshot.json"] = `{"takenAt": "2026-12-25T05:17:13+01:00"}` },
		"YAML with an alias":     func(f files) { f["snapshot.json"] = "a: &time '2026-12-25T04:17:13Z'\ntakenAt: *time" },
		"pods of two nodes":      files.addStranger,
		"several enclosing folders": func(f files) {
			for _, name := range slices.Collect(maps.Keys(f)) {
				f["tmp/ticket/node/"+name] = f[name]
				delete(f, name)
			}
		},
		"an enclosing folder, packed on a Mac": func(f files) {
			for _, name := range slices.Collect(maps.Keys(f)) {
				f["node/"+name] = f[name]
				f["._node"] = "\x00\x05"
				delete(f, name)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := recording()
			change(f)
			got, err := verify(f.pack(), "")
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("error %v; (-want +got):\n%.2000s", err, diff)
			}
		})
	}
}

func TestADirectoryIsASnapshotToo(t *testing.T) {
	dir := t.TempDir()
	must(0, os.CopyFS(dir, recording().asFS()))
	recorded := must(snapshot.Open(dir, ""))
	if diff := cmp.Diff(must(verify(recording().pack(), "")), track.Recorded(recorded.Observation, track.Options{})); diff != "" {
		t.Error(diff)
	}
	must(0, os.Symlink("/etc/passwd", filepath.Join(dir, "cgroup", "memory.max")))
	if _, err := snapshot.Open(dir, ""); err == nil || !strings.Contains(err.Error(), "is a link") {
		t.Errorf("a link gives %v", err)
	}
}

func TestOnlyPodsAndCgroupsAreNeeded(t *testing.T) {
	f := recording()
	f.addStranger()
	maps.DeleteFunc(f, func(name, _ string) bool { return name != "pods.json" && !strings.HasPrefix(name, "cgroup/") })
	got := must(verify(f.pack(), "node-1"))
	// The newest time in pods.json is not a minute past the old pod's deadline, so only the orphan is left.
	if !slices.Equal(got.Unreadable, []actuals.Layer{actuals.LayerNode, actuals.LayerRuntime}) || got.Findings[0].Reason != actuals.Orphan ||
		got.Findings[1].Severity != actuals.Info || got.ObservedAt.Format("15:04:05") != "04:14:38" {
		t.Errorf("at %s, unreadable %v: %+v", got.ObservedAt, got.Unreadable, got.Findings)
	}
}

func TestBadSnapshotsAreRefusedByName(t *testing.T) {
	changed := func(change func(files)) []byte {
		f := recording()
		change(f)
		return f.pack()
	}
	set := func(name, content string) []byte { return changed(func(f files) { f[name] = content }) }
	replace := func(name, old, with string) []byte {
		return set(name, strings.ReplaceAll(recording()[name], old, with))
	}
	keepPods := func(keep func(corev1.Pod) bool, header string) []byte {
		return changed(func(f files) {
			f["pods.json"] = asJSON(corev1.PodList{Items: append([]corev1.Pod{}, slices.DeleteFunc(f.pods(), func(pod corev1.Pod) bool { return !keep(pod) })...)})
			f["snapshot.json"] = header
		})
	}
	first := recording().pods()[0]
	whole := recording().pack()
	for want, archive := range map[string][]byte{
		"cut short":                              whole[:len(whole)/2],
		"cut short; copy":                        whole[:len(whole)-4],
		"not a .tar.gz":                          []byte("{}"),
		"as after a wrong NODE":                  keepPods(func(corev1.Pod) bool { return false }, `{"node": "node-1"}`),
		"as without -A":                          keepPods(func(pod corev1.Pod) bool { return pod.UID == first.UID }, "{}"),
		"in one namespace, as without -A":        keepPods(func(pod corev1.Pod) bool { return pod.UID == first.UID }, `{"node": "node-1"}`),
		"where snapshot.json says 99":            keepPods(func(corev1.Pod) bool { return true }, `{"node": "node-1", "pods": 99}`),
		`"x; id #" is not a name`:                replace("pods.json", `"`+first.Name+`"`, `"x; id #"`),
		`"--all" is not a name`:                  replace("cri/sandboxes.json", `"`+first.Namespace+`"`, `"--all"`),
		`"a;id" is not a name`:                   set("cgroup/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-poda;id.slice/cgroup.events", "populated 1"),
		`"$(id)" is not a name`:                  set("history.json", `[{"name": "$(id)"}]`),
		`"yesterday" is not a time`:              set("pods.json", `{"metadata": {"uid": "1e4567", "creationTimestamp": "yesterday"}}`),
		"metadata.name cannot be a JSON number":  set("pods.json", `{"metadata": {"uid": "1e4567", "name": 5}}`),
		"which `crictl ps` leaves out":           set("cri/containers.json", `{"containers": [{"id": "1e4567"}]}`),
		"is not an object: use `-o json`":        set("cri/containers.json", "CONTAINER IMAGE CREATED\n1e4567 app now"),
		"UTF-16 with no byte order mark":         set("pods.json", "[\x00]\x00"),
		"zip file":                               []byte("PK\x03\x04"),
		"it has no pods.json":                    changed(func(f files) { delete(f, "pods.json") }),
		"it has no cgroup directory":             files{"pods.json": recording()["pods.json"]}.pack(),
		"pods.json: the data is cut short":       set("pods.json", recording()["pods.json"][:5000]),
		"nor is it YAML":                         set("pods.json", "```json\n{}\n```"),
		`"2026-12-25 04:17:13" is not a time`:    set("snapshot.json", `{"takenAt": "2026-12-25 04:17:13"}`),
		"pods.json: it is empty":                 set("pods.json", "\n"),
		"pods.json: line 2":                      set("pods.json", "{\n,}"),
		`pods.json: it holds a "Node"`:           set("pods.json", recording()["node.json"]),
		"lacks its UID, containers or status":    set("pods.json", "kind: Pod\nmetadata: {name: web, uid: a}"),
		"snapshot.json: version 2 is unknown":    set("snapshot.json", `{"takenAt": 5, "version": 2}`),
		"snapshot.json: pageSize 0":              set("snapshot.json", `{"version": 1, "pageSize": 0}`),
		"cri/containers.json: object 1: not the": set("cri/containers.json", recording()["cri/sandboxes.json"]),
		"pick one with --node, or add node.json": changed(func(f files) { f.addStranger(); delete(f, "node.json") }),
		`no pod of node "node-9"`:                set("node.json", `{"metadata": {"name": "node-9"}}`),
		`"../x" leads out`:                       set("../x", ""),
		`"/etc/x" leads out`:                     set("/etc/x", ""),
		`"soft" is a link`:                       files{}.pack(&tar.Header{Name: "soft", Typeflag: tar.TypeSymlink, Linkname: "/"}),
		`"hard" is a link`:                       files{}.pack(&tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "x"}),
		"nested more than 32":                    set(strings.Repeat("a/", 40)+"x", ""),
		"lists are nested":                       set("pods.json", "[[[[[[[]]]]]]]"),
		"it holds 2 snapshots":                   files{"a/pods.json": "[]", "b/c/pods.json": "[]"}.pack(),
		"files are empty, as tar and rsync":      changed(files.emptyCgroups),
		"history.json: the data is cut short":    set("history.json", `[{"uid":"a","changes":[`),
		"too large for a cgroup file":            set("cgroup/memory.max", strings.Repeat("1", 1<<20)),
	} {
		if _, err := verify(archive, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatIsWrittenGivesTheSameReportAndHasNoSecret(t *testing.T) {
	const secret = "hunter2"
	recordings, _ := filepath.Glob("../testdata/recordings/*.tar.gz")
	for _, file := range recordings {
		f := unpack(must(os.ReadFile(file)))
		recorded := must(snapshot.Read(bytes.NewReader(f.pack()), ""))
		want := track.Recorded(recorded.Observation, track.Options{})
		hasPod := func(layers *observation.PodLayers) bool { return layers.Object != nil }
		pod := recorded.Observation.Pods[slices.IndexFunc(recorded.Observation.Pods, hasPod)].Object
		container := &pod.Spec.Containers[0]
		container.Env = []corev1.EnvVar{{Value: secret}}
		container.Args = []string{secret}
		container.Command = []string{secret}
		container.Image = secret
		pod.Annotations = map[string]string{"a": secret}
		pod.Spec.Volumes = []corev1.Volume{{Name: secret}}
		pod.Status.Message = secret
		pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Message: secret}
		recorded.Observation.Node.Annotations = map[string]string{"a": secret}

		var written bytes.Buffer
		must(0, snapshot.Write(&written, recorded.Observation, nil, must(f.asFS().Sub("cgroup"))))
		if diff := cmp.Diff(want, must(verify(written.Bytes(), ""))); diff != "" {
			t.Errorf("%s (-before +after):\n%.2000s", file, diff)
		}
		for name, content := range unpack(written.Bytes()) {
			if strings.Contains(content, secret) || strings.Contains(content, "KUBERNETES_SERVICE") {
				t.Errorf("%s has a secret", name)
			}
		}
	}
}

func TestASnapshotCarriesTheHistory(t *testing.T) {
	f := recording()
	recorded := must(snapshot.Read(bytes.NewReader(f.pack()), ""))
	want := []report.PodHistory{{Namespace: "shop", Name: "web", UID: "a", Changes: []report.Change{{At: recorded.Observation.At, Kind: report.PodDeleted}}}}
	var written bytes.Buffer
	must(0, snapshot.Write(&written, recorded.Observation, want, must(f.asFS().Sub("cgroup"))))
	if diff := cmp.Diff(want, must(snapshot.Read(&written, "")).History); diff != "" {
		t.Error(diff)
	}
}

// FuzzDocuments checks that any content of a file gives either an error or a report that holds together.
func FuzzDocuments(f *testing.F) {
	base := unpack(must(os.ReadFile("../testdata/recordings/jobs-1.37-overlap.tar.gz")))
	maps.DeleteFunc(base, func(name, _ string) bool { return strings.HasSuffix(name, ".stat") })
	names := []string{"pods.json", "node.json", "snapshot.json", "cri/containers.json", "cri/sandboxes.json"}
	f.Add(uint8(0), asJSON(base.pods()[0]))
	f.Add(uint8(1), "metadata: {name: node-1}\nstatus: {allocatable: {cpu: 1e30}}")
	f.Add(uint8(2), `{"version": 1}`)
	f.Add(uint8(3), "\xff\xfe[\x00]\x00")
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		changed := maps.Clone(base)
		changed[names[int(which)%len(names)]] = content
		if result, err := verify(changed.pack(), ""); err == nil && result.Coverage.Checked > result.Coverage.Running {
			t.Errorf("coverage %+v", result.Coverage)
		}
	})
}

// FuzzArchive checks that any bytes give either an error or a verdict.
func FuzzArchive(f *testing.F) {
	packed := files{"pods.json": "[]", "cgroup/kubepods/poda/cgroup.events": "populated 1"}.pack()
	f.Add(packed)
	f.Add(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed))))))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if result, err := verify(archive, ""); err == nil && result.State == "" {
			t.Error("no error and no state")
		}
	})
}
