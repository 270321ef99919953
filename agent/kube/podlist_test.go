package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

// server answers each request with what a function returns.
type server func(*http.Request) *http.Response

func (s server) RoundTrip(request *http.Request) (*http.Response, error) { return s(request), nil }

func clientOf(t *testing.T, answer server) *Client {
	t.Helper()
	client, err := NewClient(&rest.Config{Host: "http://api.test", Transport: answer, QPS: -1}, "node")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func answerWith(body []byte) server {
	return func(*http.Request) *http.Response {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}
	}
}

func listOf(count int) *corev1.PodList {
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
	for i := range count {
		// Each pod is shorter than the one before, so it would show what a shared buffer has left.
		secret := corev1.EnvVar{Name: "PASSWORD", Value: strings.Repeat("x", 200*(count-i))}
		list.Items = append(list.Items, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i), Labels: map[string]string{"slot": fmt.Sprint(i)}},
			Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app", Env: []corev1.EnvVar{secret}}}},
		})
	}
	return list
}

// asProtobuf uses the API server's own encoder.
func asProtobuf(t *testing.T, list *corev1.PodList) []byte {
	t.Helper()
	body, err := runtime.Encode(protobuf.NewSerializerWithOptions(nil, nil, protobuf.SerializerOptions{StreamingCollectionsEncoding: true}), list)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestAListIsTrimmedInEitherEncoding(t *testing.T) {
	for _, count := range []int{0, 1, 50} {
		list := listOf(count)
		var want []*corev1.Pod
		for i := range list.Items {
			want = append(want, allowlist.Pod(&list.Items[i]))
		}
		asJSON, _ := json.Marshal(list)
		for encoding, body := range map[string][]byte{"protobuf": asProtobuf(t, list), "JSON": asJSON} {
			client := clientOf(t, answerWith(body))
			pods, metadata, err := client.listPods(t.Context(), client.podListRequest(""), nil)
			if err != nil || metadata.ResourceVersion != "7" || !reflect.DeepEqual(pods, want) {
				t.Errorf("%d pods in %s gave %v, %v and %v", count, encoding, pods, metadata, err)
			}
		}
	}
}

func TestOnlyAPodThatHasChangedIsHeldAnew(t *testing.T) {
	list := listOf(2)
	list.Items[0].UID = "same"
	list.Items[0].ResourceVersion = "1"
	list.Items[1].UID = "changed"
	list.Items[1].ResourceVersion = "2"
	client := clientOf(t, func(request *http.Request) *http.Response { return answerWith(asProtobuf(t, list))(request) })
	before, err := client.Pods(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	list.Items[1].ResourceVersion = "3"
	if now, err := client.Pods(t.Context(), nil); err != nil || now[0] != before[0] || now[1].ResourceVersion != "3" {
		t.Errorf("the second list gave %v and %v", now, err)
	}
}

func TestAListThatIsCutShortNeverLacksAPod(t *testing.T) {
	body := asProtobuf(t, listOf(3))
	for length := range body {
		if pods, err := clientOf(t, answerWith(body[:length])).Pods(t.Context(), nil); err == nil && len(pods) != 3 {
			t.Fatalf("the first %d of %d bytes gave %d pods and no error", length, len(body), len(pods))
		}
	}
}

func TestAnAnswerThatIsNoListIsAnError(t *testing.T) {
	for _, body := range []string{"<html>Please log in</html>", `{"kind": "Status"}`, protobufPrefix + "\x08\x01", protobufPrefix + "\x12" + strings.Repeat("\xff", 9) + "\x01"} {
		if _, err := clientOf(t, answerWith([]byte(body))).Pods(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "reading the list of pods") {
			t.Errorf("%q gave %v", body, err)
		}
	}
}
