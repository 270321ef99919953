package kube

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent/observation/allowlist"
)

// A list in protobuf is a prefix and then a runtime.Unknown, whose field raw is the PodList.
// https://github.com/kubernetes/apimachinery/blob/v0.37.2/pkg/runtime/serializer/protobuf/protobuf.go
const (
	protobufPrefix = "k8s\x00"

	fieldUnknownRaw   = 2
	fieldListMetadata = 1
	fieldListItems    = 2
)

// podListRequest asks for all the node's pods in one answer.
//
// It sets no limit. The API server answers such a list from its index of pods by node. For each page after the first
// it would go through the pods of the whole cluster, and at resourceVersion 0 it ignores the limit.
// https://github.com/kubernetes/apiserver/blob/v0.37.2/pkg/storage/cacher/watch_cache.go#L450
func (c *Client) podListRequest(resourceVersion string) *rest.Request {
	options := &metav1.ListOptions{FieldSelector: c.podSelector().String(), ResourceVersion: resourceVersion}
	return c.get(Pods).VersionedParams(options, c.params)
}

// podRequest asks for a list that has one pod or none. With ConfineReads, a get of a pod that has gone would be refused.
func (c *Client) podRequest(name types.NamespacedName) *rest.Request {
	selector := fields.AndSelectors(c.podSelector(), fields.OneTermEqualSelector("metadata.name", name.Name))
	return c.get(Pods).Namespace(name.Namespace).VersionedParams(&metav1.ListOptions{FieldSelector: selector.String()}, c.params)
}

// listPods trims each pod as it arrives, so that it never holds more than one whole pod.
// client-go would hold the whole answer and all its pods at once, which for large pods is more than the agent's limit.
// A pod that is among the known ones at the same version is taken from those, and so is not held twice.
func (c *Client) listPods(ctx context.Context, request *rest.Request, known []*corev1.Pod) ([]*corev1.Pod, metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	defer body.Close()
	list := trimmedList{known: make(map[types.UID]*corev1.Pod, len(known))}
	for _, pod := range known {
		list.known[pod.UID] = pod
	}
	if err := list.decode(bufio.NewReader(body)); err != nil {
		return nil, metav1.ListMeta{}, fmt.Errorf("reading the list of pods: %w", err)
	}
	return list.pods, list.metadata, nil
}

type trimmedList struct {
	metadata metav1.ListMeta
	pods     []*corev1.Pod
	known    map[types.UID]*corev1.Pod
}

func (l *trimmedList) add(pod *corev1.Pod) {
	kept := l.known[pod.UID]
	isUnchanged := kept != nil && pod.ResourceVersion != "" && kept.ResourceVersion == pod.ResourceVersion
	if !isUnchanged {
		kept = allowlist.Pod(pod)
	}
	l.pods = append(l.pods, kept)
}

// decode takes either of the two encodings that the client accepts. An API server always picks protobuf.
func (l *trimmedList) decode(body *bufio.Reader) error {
	if prefix, _ := body.Peek(len(protobufPrefix)); string(prefix) != protobufPrefix {
		return l.decodeJSON(body)
	}
	_, _ = body.Discard(len(protobufPrefix))
	hasList := false
	err := eachField(body, func(number uint64, content io.Reader) error {
		if number != fieldUnknownRaw {
			return nil
		}
		hasList = true
		return l.decodeProtobuf(bufio.NewReader(content))
	})
	if err == nil && !hasList {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (l *trimmedList) decodeJSON(body io.Reader) error {
	var list corev1.PodList
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return err
	}
	if list.Kind != "PodList" {
		return fmt.Errorf("the answer is of the kind %q", list.Kind)
	}
	l.metadata = list.ListMeta
	for i := range list.Items {
		l.add(&list.Items[i])
	}
	return nil
}

func (l *trimmedList) decodeProtobuf(podList *bufio.Reader) error {
	var buffer bytes.Buffer
	return eachField(podList, func(number uint64, content io.Reader) error {
		buffer.Reset()
		if _, err := buffer.ReadFrom(content); err != nil {
			return err
		}
		switch number {
		case fieldListMetadata:
			return l.metadata.Unmarshal(buffer.Bytes())
		case fieldListItems:
			var pod corev1.Pod
			if err := pod.Unmarshal(buffer.Bytes()); err != nil {
				return err
			}
			l.add(&pod)
		}
		return nil
	})
}

// eachField visits the fields of a protobuf message that has only messages and strings. A message that is cut short
// is an error: a list that lacks pods would make orphans of them.
// https://protobuf.dev/programming-guides/encoding/#structure
func eachField(message *bufio.Reader, visit func(number uint64, content io.Reader) error) error {
	const wireTypeBits, lengthDelimited = 3, 2
	for {
		tag, err := binary.ReadUvarint(message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		number := tag >> wireTypeBits
		if tag != number<<wireTypeBits|lengthDelimited {
			return fmt.Errorf("field %d is neither a message nor a string", number)
		}
		length, err := binary.ReadUvarint(message)
		if err != nil {
			return fmt.Errorf("the length of field %d: %w", number, err)
		}
		content := &io.LimitedReader{R: message, N: int64(length)} //nolint:gosec // One that overflows fails below.
		if err := visit(number, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
		if content.N != 0 {
			return io.ErrUnexpectedEOF
		}
	}
}
