//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/controlplane"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

const scrapeToken = "let-me-in"

// prometheus is a real one, with the shipped rules, that scrapes the agent with the labels that the PodMonitor gives.
type prometheus struct {
	*scenario
	address string
}

func (s *scenario) startPrometheus() prometheus {
	s.Helper()
	program, err := tools.Prometheus(s.ctx, "prometheus")
	s.must(err)
	ports, err := controlplane.FreePorts(s.ctx, 3)
	s.must(err)
	dir := s.TempDir()
	p := prometheus{scenario: s, address: "127.0.0.1:" + ports[0]}
	s.must(tools.WriteFiles(dir, map[string]string{"prometheus.yml": fmt.Sprintf(`
global: {scrape_interval: 10s, evaluation_interval: 5s}
rule_files: [%q]
scrape_configs:
  - job_name: actuary
    honor_labels: true
    authorization: {credentials: %s}
    static_configs: [{targets: ["127.0.0.1:%s"], labels: {node: %s}}]
  - job_name: actuary-watchdog
    static_configs: [{targets: ["127.0.0.1:%s"]}]
`, filepath.Join(cluster.checkout, "deploy/chart/files/alerts.yaml"), scrapeToken, ports[1], cluster.node.Name, ports[2])}))
	for name, args := range map[string][]string{
		"forward":    {cluster.programs["kubectl"], "port-forward", "--namespace", agentNamespace, "daemonset/actuary", ports[1] + ":metrics"},
		"watchdog":   {cluster.programs["kubectl"], "port-forward", "--namespace", agentNamespace, "deployment/actuary-watchdog", ports[2] + ":metrics"},
		"prometheus": {program, "--config.file", dir + "/prometheus.yml", "--storage.tsdb.path", dir + "/data", "--web.listen-address", p.address},
	} {
		daemon, err := process.Start(exec.CommandContext(s.ctx, args[0], args[1:]...), filepath.Join(dir, name+".log"))
		s.must(err)
		s.Cleanup(daemon.Stop)
	}
	p.awaitSeries(`up{job="actuary"} == 1`)
	return p
}

// awaitSeries waits until a query gives at least one series.
func (p prometheus) awaitSeries(query string) {
	p.Helper()
	p.await(query, func(ctx context.Context) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query), nil)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), `"value":`) {
			return errors.New(string(body))
		}
		return nil
	})
}

// assertDashboard needs a node with a mismatch of each resource, an unfinished resize and a hold.
func (p prometheus) assertDashboard() {
	p.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(filepath.Join(cluster.checkout, "deploy/chart/files/dashboard.json"))
	p.must(errors.Join(err, json.Unmarshal(text, &dashboard)))
	if len(dashboard.Panels) == 0 {
		p.Fatal("the dashboard has no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			p.awaitSeries(strings.NewReplacer("$node", cluster.node.Name, "$namespace", "default").Replace(target.Expr))
		}
	}
}
