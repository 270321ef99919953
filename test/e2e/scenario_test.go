//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

// scenario is one test's use of the cluster. It starts on a node that is OK and has no test pods.
type scenario struct {
	*testing.T
	ctx context.Context //nolint:containedctx // A scenario lasts as long as its test, and so does this.

	mu sync.Mutex
	// history has every value that the annotation took.
	history []*actuals.Actuals
}

func begin(t *testing.T) *scenario {
	t.Helper()
	claim(t)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	s := &scenario{T: t, ctx: ctx}
	t.Cleanup(func() {
		defer cancel()
		if t.Failed() {
			cluster.saveArtifacts(ctx, t.Name())
		}
	})
	// Tidying before a test and not after it spares the last one minutes.
	s.sh("rm -rf " + faultDir + " " + staticManifest + "; systemctl start containerd kubelet")
	s.deleteAll()
	s.awaitRecovery()
	s.watchAnnotation()
	return s
}

// claim skips a test that another node of this run got to first.
func claim(t *testing.T) {
	t.Helper()
	if *claims == "" {
		return
	}
	err := os.Mkdir(filepath.Join(*claims, t.Name()), 0o700)
	if errors.Is(err, fs.ErrExist) {
		t.Skip("another node runs it")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (s *scenario) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scenario) await(what string, condition func(context.Context) error) {
	s.Helper()
	start := time.Now()
	s.must(wait.For(s.ctx, patience, what, condition))
	s.Logf("%5.1fs for %s", time.Since(start).Seconds(), what)
}

// sh runs a script on the node.
func (s *scenario) sh(script string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	out, err := cluster.Run(ctx, nil, script)
	s.must(err)
	return out
}

func (s *scenario) kubectl(args ...string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	out, err := cluster.kubectl(ctx, args...)
	s.must(err)
	return out
}

func (s *scenario) watchAnnotation() {
	note := func(object any) {
		if node, ok := object.(*corev1.Node); ok {
			if published, err := actuals.Read(node, time.Now()); err == nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.history = append(s.history, published)
			}
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(cluster.client.CoreV1().RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Node{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, object any) { note(object) }},
	})
	go informer.RunWithContext(s.ctx)
	if !cache.WaitForCacheSync(s.ctx.Done(), informer.HasSynced) {
		s.Fatal("cannot watch the Node")
	}
}

// assertNoAlarm fails if the annotation has at any time had a finding above info, other than those allowed.
func (s *scenario) assertNoAlarm(allowed ...actuals.Reason) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	quiet := map[actuals.Reason]bool{actuals.Rounded: true, actuals.QuotaDisabled: true, actuals.ResizeInProgress: true, actuals.Unverifiable: true, actuals.OutOfMemory: true}
	for _, reason := range allowed {
		quiet[reason] = true
	}
	for _, published := range s.history {
		alarm := published.State == actuals.Unknown
		for reason := range published.Counts {
			if published.Severity.Exceeds(actuals.Info) && !quiet[reason] && !isInfoAboutTheNode(published, reason) {
				alarm = true
			}
		}
		if alarm {
			s.Fatalf("false alarm: %s", asJSON(published))
		}
	}
}

// isInfoAboutTheNode recognises a QoS weight that kubelet has yet to update. Any other NodeCgroupMismatch is critical.
func isInfoAboutTheNode(published *actuals.Actuals, reason actuals.Reason) bool {
	return reason == actuals.NodeCgroupMismatch && published.Severity != actuals.Critical
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// awaitAnnotation returns the first annotation that accept has no objection to.
func (s *scenario) awaitAnnotation(what string, accept func(*actuals.Actuals) bool) (published *actuals.Actuals) {
	s.Helper()
	s.await("the annotation to show "+what, func(ctx context.Context) (err error) {
		if published, err = cluster.published(ctx); err == nil && !accept(published) {
			err = fmt.Errorf("it is %s", asJSON(published))
		}
		return err
	})
	return published
}

func (s *scenario) awaitState(state actuals.State) *actuals.Actuals {
	s.Helper()
	return s.awaitAnnotation(string(state), func(published *actuals.Actuals) bool { return published.State == state })
}

// hurryAnnotation is awaitAnnotation for a change that the agent would gather for two minutes. It takes one of the agent's keys off
// the Node, which has the agent write them all at once. TestSmoke waits for such a change without this.
func (s *scenario) hurryAnnotation(what string, accept func(*actuals.Actuals) bool) *actuals.Actuals {
	s.Helper()
	// That is less often than the agent may write, so it keeps writes in hand for what is urgent.
	hurry := rate.Sometimes{Interval: 15 * time.Second}
	return s.awaitAnnotation(what, func(published *actuals.Actuals) bool {
		isThere := accept(published)
		if !isThere {
			hurry.Do(func() { s.kubectl("annotate", "node", cluster.node.Name, actuals.StateKey+"-") })
		}
		return isThere
	})
}

func (s *scenario) awaitRecovery() {
	s.Helper()
	s.hurryAnnotation("OK", func(published *actuals.Actuals) bool { return published.State == actuals.OK })
}

// verify runs `actuary verify` on the node, and checks that its exit status goes with its state.
func (s *scenario) verify() *report.Report {
	s.Helper()
	out := s.sh("actuary verify --output json; echo $?")
	body, status, _ := strings.Cut(out, "\n}\n")
	result := s.decode(body + "}")
	want := map[actuals.State]string{actuals.OK: "0", actuals.Resizing: "0", actuals.Drift: "1", actuals.Unknown: "2"}[result.State]
	if strings.TrimSpace(status) != want {
		s.Errorf("state %s has exit status %s, want %s", result.State, status, want)
	}
	return result
}

func (s *scenario) decode(text string) *report.Report {
	s.Helper()
	var result report.Report
	if err := json.NewDecoder(strings.NewReader(text)).Decode(&result); err != nil {
		s.Fatalf("no report: %v: %.2000s", err, text)
	}
	return &result
}

// assertHealthy checks that every running container was verified, with no finding above info.
func (s *scenario) assertHealthy() *report.Report {
	s.Helper()
	result := s.verify()
	if result.State != actuals.OK || len(result.Unreadable) > 0 || result.Coverage.Checked != result.Coverage.Running {
		s.Fatalf("state %s, unreadable %v, coverage %+v: %s", result.State, result.Unreadable, result.Coverage, asJSON(result.Findings))
	}
	s.assertMatchesKernel(result)
	return result
}

// record saves a snapshot for the fast tests, if that was asked for.
func (s *scenario) record(name string) {
	s.Helper()
	if *record != "" {
		file := filepath.Base(os.Getenv("TESTNODE_PROFILE")) + "-" + name + ".tar.gz"
		s.must(tools.WriteFiles(*record, map[string]string{file: s.sh("actuary snapshot -f -")}))
	}
}

// putOnNode copies one of the suite's programs into the node's PATH.
func (s *scenario) putOnNode(name string) {
	s.Helper()
	program, err := os.Open(filepath.Join(*built, name))
	s.must(err)
	defer program.Close()
	path := "/usr/local/bin/" + name
	_, err = cluster.Run(s.ctx, program, "cat >"+path+" && chmod +x "+path)
	s.must(err)
}
