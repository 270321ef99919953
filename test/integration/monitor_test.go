package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
)

const metricsToken = "let-me-in"

// listen returns the agent's flags for serving on a free port.
func (w *world) listen(more ...string) []string {
	w.Helper()
	ports, err := controlplane.FreePorts(w.Context(), 1)
	w.must(err)
	file := filepath.Join(w.TempDir(), "token")
	w.must(os.WriteFile(file, []byte(metricsToken+"\n"), 0o600))
	w.address = net.JoinHostPort(w.host.String(), ports[0])
	return append(more, "--listen", w.address, "--metrics-token-file", file)
}

// get returns "STATUS BODY".
func (w *world) get(path, token string) string {
	request, _ := http.NewRequestWithContext(w.Context(), http.MethodGet, "http://"+w.address+path, nil)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (w *world) awaitPage(path, want string) (page string) {
	w.Helper()
	w.await(path+" to have "+want, func(context.Context) error {
		if page = w.get(path, metricsToken); !strings.Contains(page, want) {
			return errors.New(page)
		}
		return nil
	})
	return page
}

// awaitEvents waits until the Events about a pod have exactly these reasons, in any order.
func (w *world) awaitEvents(namespace, pod string, want ...string) {
	w.Helper()
	w.await(fmt.Sprint("the Events ", want), func(ctx context.Context) error {
		list, err := plane.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + pod})
		var got []string
		for _, event := range list.Items {
			got = append(got, event.Reason)
		}
		if err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || strings.Contains(asJSON(list), secret) {
			return errors.Join(err, errors.New(asJSON(list.Items)))
		}
		return nil
	})
}

func TestMetrics(t *testing.T) {
	w := newWorld(t)
	w.startAgent(w.listen()...)
	series := func(page string) int { return strings.Count(page, "\nactuary_") }
	idle := w.awaitPage("/metrics", `actuary_state{state="OK"} 1`)
	w.run("rounded", "100m/500m 64Mi/100M")
	web := w.run("web", usual, ownedBy("ReplicaSet", "shop-abc", "1"))
	if page := w.awaitPage("/metrics", "actuary_checked_containers 3"); series(page) != series(idle) {
		t.Errorf("two healthy pods made %d series of %d", series(page), series(idle))
	}

	web, err := w.node.Resize(t.Context(), web, "200m/500m 64Mi/128Mi")
	w.must(err)
	w.awaitPage("/metrics", "actuary_resize_enforcement_seconds_count 1")
	w.must(w.node.SetMemory(web, 32*mi))
	// A scrape gathers the node's series first, so those of the pods are from the same report or a later one.
	page := w.awaitPage("/metrics", `actuary_findings{reason="KernelMismatch",severity="critical"} 1`)
	actual := `actuary_actual_memory_bytes{container="app",field="memory.limit",namespace="` + w.node.Name + `",pod="web"} 3.3554432e+07`
	routable := `actuary_pod_findings{namespace="` + w.node.Name + `",pod="web",reason="KernelMismatch",severity="critical",workload="shop",workload_type="deployment"} 1`
	for _, want := range []string{routable, actual, `actuary_requests_cpu_cores{total="corrected"} 0.31`} {
		if !strings.Contains(page, want) || strings.Contains(page, secret) {
			t.Errorf("want %s in:\n%s", want, page)
		}
	}
	if problems, err := promlint.New(strings.NewReader(strings.TrimPrefix(page, "200 "))).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v %v", problems, err)
	}
	public := w.get("/metrics", "")
	wrong := w.get("/metrics", "guess")
	if !strings.Contains(public, "KernelMismatch") || strings.Contains(public, "web") || wrong[:3] != "401" {
		t.Errorf("with no token:\n%s\nwith a wrong one: %s", public, wrong)
	}

	w.must(w.node.Remove(t.Context(), web))
	if page := w.awaitPage("/metrics", `actuary_state{state="OK"} 1`); strings.Contains(page, `pod="web"`) {
		t.Errorf("a series outlives its pod:\n%s", page)
	}
}

func TestEachContainersEnforcedSizeIsExportedOnRequest(t *testing.T) {
	w := newWorld(t)
	w.must(w.node.SetMemory(w.run("web", usual), 32*mi))
	w.startAgent(w.listen("--container-metrics")...)
	labels := `{container="app",namespace="` + w.node.Name + `",pod="web"} `
	w.awaitPage("/metrics", "actuary_container_limits_memory_bytes"+labels+"3.3554432e+07")
	w.awaitPage("/metrics", "actuary_container_requests_cpu_cores"+labels+"0.1\n")
	if public := w.get("/metrics", ""); strings.Contains(public, "actuary_container_") {
		t.Errorf("a scraper with no token gets:\n%s", public)
	}
}

func TestAnOutageShowsInReadinessAndNotInLiveness(t *testing.T) {
	w := newWorld(t)
	w.startAgent(w.listen()...)
	w.awaitPage("/readyz", "200 ok")
	w.node.Runtime.Stop()
	w.proxy.inject(func(*http.Request) int { return http.StatusServiceUnavailable })
	w.awaitPage("/readyz", `503 cannot read the layer "api"`)
	if live := w.get("/healthz", ""); live != "200 ok\n" {
		t.Errorf("liveness is %s", live)
	}
	w.proxy.inject(nil)
	// The runtime is still down, and the API and the kernel give a verdict without it.
	w.awaitPage("/readyz", "200 ok")
}

func TestAFindingHasOneEventAtEachEndAcrossARestart(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	w.must(w.node.SetMemory(web, 32*mi))
	first := w.startAgent()
	w.awaitState(actuals.Drift)
	w.awaitEvents(w.node.Name, "web", "KernelMismatch")
	first.Signal(syscall.SIGTERM)

	w.awaitLog(w.startAgent(), `"state":"Drift"`)
	w.must(w.node.SetMemory(web, 128*mi))
	w.awaitEvents(w.node.Name, "web", "KernelMismatch", "KernelMismatchEnded")
}

func TestWithNoWritesAndNoSocket(t *testing.T) {
	w := newWorld(t)
	w.must(w.node.SetMemory(w.run("web", usual), 32*mi))
	w.startAgent(w.listen("--publish=false", "--events=false", "--no-cri")...)
	w.awaitPage("/metrics", `actuary_state{state="Drift"} 1`)
	w.awaitPage("/readyz", "200 ok")
	reads := w.proxy.seen("GET")
	all := w.proxy.seen("")
	if len(reads) != len(all) || len(w.node.Runtime.Calls()) > 0 {
		t.Errorf("requests %q, CRI calls %v", all, w.node.Runtime.Calls())
	}
}

func TestAKnownWritersChangeIsInfoAndStillPublished(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	file := filepath.Join(t.TempDir(), "writers.yaml")
	w.must(errors.Join(w.node.SetMemory(web, 32*mi), os.WriteFile(file, []byte("[{name: koordinator, fields: [memory.limit], selector: app=web}]"), 0o600)))
	w.startAgent("--known-writers", file)
	published := w.awaitState(actuals.OK)
	if pod, _ := published.Pod(web.UID); pod.Severity != actuals.Info || pod.Containers[0].Actual.Limits.Memory.String() != "32Mi" {
		t.Errorf("published %s", asJSON(published))
	}
	w.expect(1, "Refused .* undo the memory.limit that the known writer koordinator set", "reassert", "--yes", "--host-root", w.node.Root, "--known-writers", file)
}
