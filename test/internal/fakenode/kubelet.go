package fakenode

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// ServePortForward has the API server's port-forwards to any of the node's pods reach one host, until ctx ends.
func (n *Node) ServePortForward(ctx context.Context, host net.IP) error {
	server := httptest.NewTLSServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if _, err := httpstream.Handshake(request, response, []string{portforward.PortForwardProtocolV1Name}); err != nil {
			return
		}
		connection := spdy.NewResponseUpgrader().UpgradeResponse(response, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
			go forward(ctx, stream, replied, host)
			return nil
		})
		if connection != nil {
			<-connection.CloseChan()
		}
	}))
	context.AfterFunc(ctx, server.Close)
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	const status = `{"status": {"addresses": [{"type": "InternalIP", "address": %q}], "daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}}}`
	_, err := n.client.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, fmt.Appendf(nil, status, address.Addr(), address.Port()), metav1.PatchOptions{}, "status")
	return err
}

func forward(ctx context.Context, stream httpstream.Stream, replied <-chan struct{}, host net.IP) {
	<-replied
	defer stream.Close()
	if stream.Headers().Get(corev1.StreamType) != corev1.StreamTypeData {
		return
	}
	target, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host.String(), stream.Headers().Get(corev1.PortHeader)))
	if err != nil {
		return
	}
	go func() {
		defer target.Close()
		_, _ = io.Copy(target, stream)
	}()
	_, _ = io.Copy(stream, target)
}

// AnswerResizes calls answer for each resize of the node's pods that status does not show yet, until ctx ends.
func (n *Node) AnswerResizes(ctx context.Context, answer func(*corev1.Pod)) error {
	watcher, err := n.client.CoreV1().Pods(corev1.NamespaceAll).Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name})
	if err != nil {
		return err
	}
	go func() {
		answered := map[types.UID]int64{}
		for event := range watcher.ResultChan() {
			pod, isPod := event.Object.(*corev1.Pod)
			if isPod && event.Type == watch.Modified && pod.DeletionTimestamp == nil && pod.Generation > max(pod.Status.ObservedGeneration, answered[pod.UID], 1) {
				answered[pod.UID] = pod.Generation
				answer(pod)
			}
		}
	}()
	return nil
}
