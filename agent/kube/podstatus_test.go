package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// laterPod has fields that our API types lack, and a number that a float would round.
func laterPod(version int, conditions string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "uid": "1", "resourceVersion": "%d"},
		"status": {"later": {"bytes": 9007199254740993}, "conditions": [{"type": "Ready", "later": true}%s]}}`, version, conditions)
}

func compact(t *testing.T, text string) string {
	t.Helper()
	var fields struct {
		Metadata map[string]string
		Status   struct {
			Later      map[string]json.Number
			Conditions []map[string]json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	encoded, _ := json.Marshal(fields)
	return string(encoded)
}

func TestAConditionIsWrittenOverAConflictAndKeepsUnknownFields(t *testing.T) {
	var updates []string
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		response.Header().Set("Content-Type", "application/json")
		if request.Method == http.MethodGet {
			_, _ = fmt.Fprintf(response, `{"apiVersion": "v1", "kind": "PodList", "items": [%s]}`, laterPod(1+len(updates), `, {"type": "ours", "message": "old"}`))
			return
		}
		body, _ := io.ReadAll(request.Body)
		if updates = append(updates, string(body)); len(updates) == 1 {
			response.WriteHeader(http.StatusConflict)
		}
		_, _ = fmt.Fprint(response, `{"metadata": {"resourceVersion": "3"}}`)
	}))
	defer server.Close()
	client, err := NewClient(&rest.Config{Host: server.URL}, "node")
	if err != nil {
		t.Fatal(err)
	}
	name := types.NamespacedName{Namespace: "shop", Name: "web"}
	condition := corev1.PodCondition{Type: "ours", Status: corev1.ConditionTrue}
	version, err := client.SetPodCondition(t.Context(), name, "1", condition)
	if err != nil || version != "3" || len(updates) != 2 {
		t.Fatalf("got version %q and error %v after %q", version, err, updates)
	}
	want := laterPod(2, `, {"type": "ours", "status": "True", "lastProbeTime": null, "lastTransitionTime": null}`)
	if diff := cmp.Diff(compact(t, want), compact(t, updates[1])); diff != "" {
		t.Errorf("-want +sent:\n%s", diff)
	}
	if _, err := client.SetPodCondition(t.Context(), name, "an earlier pod", condition); !apierrors.IsNotFound(err) || len(updates) != 2 {
		t.Errorf("for another pod of the name: error %v after %q", err, updates)
	}
}
