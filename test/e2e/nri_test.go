//go:build e2e

package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/test/internal/fixture"
)

// TestNRI runs a real plugin that makes 1540 shares of 1536, which is 1500m.
func TestNRI(t *testing.T) {
	if cluster.node.Status.Allocatable.Cpu().MilliValue() < 1600 {
		t.Skip("a pod of 1500m needs a node with two CPUs, such as the static-cpu profile")
	}
	s := begin(t)
	s.startNRIPlugin()
	assertRounded := func(when string) {
		published := s.awaitAnnotation("RuntimeMismatch "+when, func(a *actuals.Actuals) bool { return a.Counts[actuals.RuntimeMismatch] == 1 })
		if got := published.Pods[0].Containers[0].Actual.Requests.CPU.String(); got != "1504m" {
			t.Errorf("%s the request is published as %s, want 1504m", when, got)
		}
		live := s.verify()
		assertFindings(t, live, []string{"rounded app RuntimeMismatch cpu.request 1500m 1504m"})
		s.assertMatchesKernel(live)
	}

	s.start(fixture.Pod("rounded", "1500m/ 32Mi/128Mi"))
	assertRounded("at creation")
	s.record("nri")
	s.resize("rounded", "1/")
	s.awaitSettled("rounded")
	s.hurryAnnotation("no mismatch", func(a *actuals.Actuals) bool { return a.Counts[actuals.RuntimeMismatch] == 0 })
	s.resize("rounded", "1500m/")
	s.awaitSettled("rounded")
	assertRounded("on update")
}

// startNRIPlugin runs test/cmd/nriplugin in a pod.
func (s *scenario) startNRIPlugin() {
	s.Helper()
	s.must(cluster.LoadImage(s.ctx, filepath.Join(*built, "nriplugin.tar")))
	s.start(fixture.Pod("plugin", "", func(spec *corev1.PodSpec) {
		spec.Containers[0].Image = "actuary.test/nriplugin:1"
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "nri", MountPath: "/var/run/nri"}}
		spec.Volumes = []corev1.Volume{{Name: "nri", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/run/nri"}}}}
	}))
	s.await("the plugin to register", func(ctx context.Context) error {
		if log, err := cluster.kubectl(ctx, "logs", "plugin"); !strings.Contains(log, "registered") {
			return errors.Join(err, errors.New(log))
		}
		return nil
	})
}
