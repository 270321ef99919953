package monitor

import (
	"crypto/subtle"
	"net/http"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-actuary/actuary/agent/probes"
)

// Server returns the agent's probes and metrics. The series that name pods go only to a scraper that has the bearer
// token in tokenFile, which is read each time so that it can be rotated.
func (m *Monitor) Server(tokenFile string) probes.Server {
	pods := prometheus.NewRegistry()
	pods.MustRegister(collector(m.collectPods))
	public := probes.Metrics(m.withoutToken())
	whole := probes.Metrics(prometheus.Gatherers{m.registry, pods})
	scrape := func(response http.ResponseWriter, request *http.Request) {
		switch authorization := request.Header.Get("Authorization"); {
		case authorization == "":
			public.ServeHTTP(response, request)
		case isToken(authorization, tokenFile):
			whole.ServeHTTP(response, request)
		default:
			// A wrong token must show as a failed scrape, and not as a node with no faulty pods.
			http.Error(response, "the bearer token is not the one in --metrics-token-file", http.StatusUnauthorized)
		}
	}
	return probes.Server{Live: m.live, Ready: m.ready, Metrics: http.HandlerFunc(scrape)}
}

func isToken(authorization, tokenFile string) bool {
	content, err := os.ReadFile(tokenFile)
	token := strings.TrimSpace(string(content))
	return err == nil && token != "" && subtle.ConstantTimeCompare([]byte(authorization), []byte("Bearer "+token)) == 1
}
