//go:build e2e

package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// TestEditor resizes a Deployment and repairs three kinds of fault, as a user with only the role edit in its namespace.
func TestEditor(t *testing.T) {
	s := begin(t)
	editor := s.accountWith("edit")
	names := s.startDeployment()
	ids := []string{s.containerID(names[0]), s.containerID(names[1])}
	timeout := "--timeout=" + patience.String()
	resize := []string{"actuary", "resize", "deploy/web", "--requests=cpu=100m", "--limits=cpu=900m,memory=256Mi", timeout}

	editor.expect(2, "may not patch pods/resize", resize...)
	s.addResizeRole()
	s.await("the role to be added to edit", func(context.Context) error {
		if got := editor.kubectl(append(resize, "--dry-run")...); got.status != 0 {
			return errors.New(got.text)
		}
		return nil
	})
	editor.expect(0, `template of deployment/web .* \[1/2\] Enforced .* \[2/2\] Enforced`, resize...)
	for _, name := range names {
		s.assertMemoryLimit(name, 256)
	}
	editor.expect(0, "100m/900m - - - 32Mi/256Mi .* the template has", "actuary", "top", "deploy/web")
	s.userWith(cluster.Kubeconfig()).expect(0, `100m/900m \d+m \d+% \d+% 32Mi/256Mi \[[#.]+\] `, "actuary", "top", "deploy/web")

	pod, container := s.cgroups(names[0])
	right := s.kernel().effective(ids[0])
	for reason, plant := range map[actuals.Reason]func(){
		actuals.KernelMismatch:    func() { s.write(container, "memory.max", "64M") },
		actuals.PodCgroupMismatch: func() { s.write(pod, "memory.max", "64M") },
		actuals.RuntimeMismatch:   func() { s.sh("crictl update --cpu-quota 25000 --memory 100663296 " + ids[0]) },
	} {
		plant()
		s.kubectl("wait", "--for=condition=actuary/Enforced=False", "pod/"+names[0], timeout)
		editor.expect(0, string(reason), "actuary", "pods")
		if reason == actuals.KernelMismatch {
			editor.expect(0, "32Mi/64Mi", "actuary", "top", names[0])
		}
		editor.expect(1, "Planned", "actuary", "reassert", "deploy/web")
		editor.expect(0, "Repaired", "actuary", "reassert", "deploy/web", "--yes", timeout)
		if got := s.kernel().effective(ids[0]); got != right {
			t.Fatalf("after the repair of a %s the kernel has %s", reason, asJSON(got))
		}
		editor.expect(0, "Enforced", "actuary", "wait", "deploy/web", timeout)
	}

	if got, want := asJSON(s.pod(names[0]).Spec.Containers[0].Resources), asJSON(s.pod(names[1]).Spec.Containers[0].Resources); got != want {
		t.Errorf("the repaired pod has the spec %s, want %s", got, want)
	}
	for i, name := range names {
		if s.containerID(name) != ids[i] {
			t.Errorf("%s was restarted", name)
		}
	}
}

// addResizeRole installs what the chart value resizeRole.enabled adds.
func (s *scenario) addResizeRole() {
	s.Helper()
	role, err := process.Pipe(s.ctx, nil, cluster.programs["helm"], "template", filepath.Join(cluster.checkout, "deploy", "chart"),
		"--kube-version=1.37.0", "--set=resizeRole.enabled=true", "--show-only=templates/resize-role.yaml")
	s.must(err)
	_, err = process.Pipe(s.ctx, strings.NewReader(role), cluster.programs["kubectl"], "--kubeconfig", cluster.Kubeconfig(), "create", "--validate=false", "--filename=-")
	s.must(err)
	s.Cleanup(func() { s.kubectl("delete", "clusterrole", "actuary-resize") })
}
