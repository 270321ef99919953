package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fakenode"
)

func TestAnAgentThatMayNotPublishIsNotReady(t *testing.T) {
	w := newWorld(t)
	w.proxy.inject(func(request *http.Request) int {
		if request.Method == http.MethodPatch {
			return http.StatusForbidden
		}
		return 0
	})
	w.startAgent(w.listen()...)
	w.awaitPage("/readyz", "503 the Node's annotations cannot be written")
	w.proxy.inject(nil)
	w.awaitPage("/readyz", "200 ok")
}

func TestARuntimeThatListsNoneOfThePodsIsNotTheNodes(t *testing.T) {
	w := newWorld(t)
	w.run("web", usual)
	other := w.neighbour()
	other.run("stranger", usual)
	w.startAgent(w.listen("--cri-socket", filepath.Join(other.node.Root, "run/containerd/containerd.sock"))...)
	published := w.awaitState(actuals.OK)
	if !strings.Contains(published.Message, "lists none of the node's running pods") {
		t.Errorf("published %s", asJSON(published))
	}
	// The API and the kernel still give a verdict.
	w.awaitPage("/readyz", "200 ok")
}

func TestOneContainerThatCannotBeFoundIsNotOK(t *testing.T) {
	w := newWorld(t)
	w.run("found", usual)
	lost := w.run("lost", usual)
	dirs, _ := filepath.Glob(filepath.Join(w.node.PodDir(lost), "*"+fakenode.ContainerID(lost, 0)+"*"))
	w.must(os.RemoveAll(dirs[0]))
	agent := w.startAgent(w.listen("--no-cri")...)
	w.awaitState(actuals.Unknown)
	w.awaitLog(agent, "its cgroup is not in the pod's")
	w.awaitPage("/readyz", "503 the state is Unknown")
}
