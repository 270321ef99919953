package program_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/coreclient"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

func TestRequestsAreLoggedFromSixOnAndSecretsNever(t *testing.T) {
	const secret = "hunter2"
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(response, request.Body)
	}))
	defer server.Close()
	for level, wantsRequest := range map[string]bool{"0": false, "5": false, "6": true, "8": true, "99": true} {
		var log strings.Builder
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		program.RegisterVerbosity(flags, &log)
		if err := flags.Parse([]string{"-v=" + level}); err != nil {
			t.Fatal(err)
		}
		client, _, err := coreclient.New(&rest.Config{Host: server.URL, BearerToken: secret})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := client.Put().Resource("pods").Name("web").Body([]byte(secret)).DoRaw(t.Context()); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(log.String(), "/api/v1/pods/web") != wantsRequest || strings.Contains(log.String(), secret) {
			t.Errorf("-v=%s logs: %s", level, &log)
		}
	}
}
