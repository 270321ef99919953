package integration

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

func TestABriefOutageWritesNothingAndMakesNoFinding(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusGone, hangUp} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			w := newWorld(t)
			web := w.run("web", usual)
			agent := w.startAgent()
			w.awaitState(actuals.OK)

			writes := func() int { return len(w.proxy.seen("PATCH")) + len(w.proxy.seen("PUT")) + len(w.proxy.seen("POST")) }
			writesBefore := writes()

			w.proxy.inject(func(*http.Request) int { return status })
			w.awaitLog(agent, "cannot read the API")
			w.run("unseen", usual)
			web, err := w.node.Resize(t.Context(), web, "200m/900m 64Mi/256Mi")
			w.must(err)
			w.awaitPasses(3)
			w.proxy.inject(nil)
			w.awaitLog(agent, "the API can be read again")
			if tried := writes() - writesBefore; tried > 0 {
				t.Errorf("it tried %d writes in the outage", tried)
			}

			w.must(w.node.SetMemory(web, 32*mi))
			if published := w.awaitState(actuals.Drift); len(published.Counts) != 1 || published.Counts[actuals.KernelMismatch] != 1 {
				t.Errorf("published %s", asJSON(published))
			}
			if strings.Contains(agent.Log(), "Orphan") || strings.Contains(agent.Log(), "Unknown") {
				t.Error("the outage made a finding")
			}
		})
	}
}

func TestRefusedPodsMakeTheNodeUnknown(t *testing.T) {
	w := newWorld(t)
	w.run("web", usual)
	w.startAgent()
	w.awaitState(actuals.OK)
	w.proxy.inject(func(request *http.Request) int {
		if strings.Contains(request.URL.Path, "/pods") {
			return http.StatusForbidden
		}
		return 0
	})
	if published := w.awaitState(actuals.Unknown); !strings.Contains(published.Message, "grant the ClusterRole") || len(published.Pods) > 0 {
		t.Errorf("published %s", asJSON(published))
	}
	w.proxy.inject(nil)
	w.awaitState(actuals.OK)
}

func TestASlowAPIServerConfirmsNothing(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	agent := w.startAgent(w.listen()...)
	w.awaitState(actuals.OK)

	// The watch stays open and says nothing, so only the deadline of the fresh read shows that it is stale.
	release := w.proxy.holdPodWatch()
	w.proxy.set(func(*http.Request) int { return noAnswer })
	_, err := w.node.Resize(t.Context(), web, "200m/900m 64Mi/256Mi")
	w.must(err)
	w.awaitLog(agent, "cannot read the API")
	w.awaitPage("/healthz", "200 ok")
	w.proxy.set(nil)
	release()
	w.awaitPage("/metrics", `actuary_requests_cpu_cores{total="corrected"} 0.21`)
	if strings.Contains(agent.Log(), "Mismatch") {
		t.Error("a stale pod made a mismatch")
	}
}

func TestTheTokenRotates(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	file := filepath.Join(t.TempDir(), "token")
	old := w.token()
	w.must(os.WriteFile(file, []byte(old), 0o600))
	kubeconfig := strings.Replace(controlplane.Kubeconfig(w.proxy.config(), "x"), "token: x", "tokenFile: "+file, 1)
	w.must(os.WriteFile(w.kubeconfig, []byte(kubeconfig), 0o600))
	agent := w.startAgent()
	w.awaitState(actuals.OK)

	// The API server has no way to expire a token early.
	w.proxy.inject(func(request *http.Request) int {
		if request.Header.Get("Authorization") == "Bearer "+old {
			return http.StatusUnauthorized
		}
		return 0
	})
	w.awaitLog(agent, "rejects the credentials")
	w.must(errors.Join(os.WriteFile(file, []byte(w.token()), 0o600), w.node.SetMemory(web, 32*mi)))
	w.awaitState(actuals.Drift)
}

func TestARuntimeThatLacksAnRPC(t *testing.T) {
	t.Parallel()
	for _, rpc := range []string{"Version", "ListPodSandbox", "ListContainers", "ContainerStatus"} {
		t.Run(rpc, func(t *testing.T) {
			w := newWorld(t)
			w.must(w.node.SetMemory(w.run("web", usual), 32*mi))
			w.node.Runtime.Lack(rpc)
			agent := w.startAgent()
			if published := w.awaitState(actuals.Drift); !strings.Contains(published.Message, rpc) || published.Counts[actuals.KernelMismatch] != 1 {
				t.Errorf("published %s", asJSON(published))
			}
			w.node.Runtime.Lack("")
			w.awaitLog(agent, `"msg":"finding ended","reason":"Unverifiable","layer":"runtime"`)
		})
	}
}

func TestTheNodeIsDeletedAndCreatedAgain(t *testing.T) {
	w := newWorld(t)
	agent := w.startAgent()
	w.awaitState(actuals.OK)
	w.must(plane.Client.RESTClient().Delete().AbsPath("/api/v1/nodes", w.node.Name).Do(t.Context()).Error())
	w.awaitLog(agent, "the cluster has no such node")
	w.must(w.node.Register(t.Context()))
	w.awaitState(actuals.OK)
}

func TestTheRuntimeStallsAndRestartsOnAnotherSocket(t *testing.T) {
	w := newWorld(t)
	web := w.run("web", usual)
	w.must(w.node.SetMemory(web, 32*mi))
	w.node.Runtime.Stall(fakenode.ContainerID(web, 0))
	agent := w.startAgent()
	if published := w.awaitState(actuals.Drift); !slices.Equal(published.Unreadable, []actuals.Layer{actuals.LayerRuntime}) {
		t.Errorf("published %s", asJSON(published))
	}

	w.node.Runtime.Stop()
	w.must(w.node.SetMemory(web, 128*mi))
	w.await("the cause and the cure", func(context.Context) error {
		if published := w.awaitState(actuals.OK); !strings.Contains(published.Message, "cannot read the runtime") {
			return errors.New(asJSON(published))
		}
		return nil
	})
	w.node.Runtime.Stall("")
	w.node.Runtime.Move(filepath.Join(w.node.Root, "run/crio/crio.sock"))
	w.must(w.node.Runtime.Start(t.Context()))
	w.awaitLog(agent, `"msg":"finding ended","reason":"Unverifiable","layer":"runtime"`)
}

func TestCgroupV1IsUnknownWithTheReason(t *testing.T) {
	w := newWorld(t)
	cgroups := filepath.Join(w.node.Root, "sys/fs/cgroup")
	w.must(errors.Join(os.RemoveAll(cgroups), tools.WriteFiles(cgroups, map[string]string{"memory/memory.limit_in_bytes": "1"})))
	agent := w.startAgent()
	if published := w.awaitState(actuals.Unknown); !strings.Contains(published.Message, "cgroup v1") {
		t.Errorf("published %s", asJSON(published))
	}
	w.awaitPasses(3)
	w.must(agent.Alive())
}

// client-go would send each request ten more times to a server that says when to try again.
func TestRetryAfterMakesNoMoreRequests(t *testing.T) {
	w := newWorld(t)
	w.proxy.set(func(*http.Request) int { return http.StatusTooManyRequests })
	w.startAgent()
	w.await("a request", func(context.Context) error {
		if len(w.proxy.seen("")) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	// The pauses of each of the two watches are at least 0.8, 1.6, 3.2 and 6.4 s. Each try may be a watch and a list.
	const period = 12 * time.Second
	time.Sleep(period)
	if requests := w.proxy.seen(""); len(requests) > 2*2*5 {
		t.Errorf("in %s it sent %q", period, requests)
	}
}
