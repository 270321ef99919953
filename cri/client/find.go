package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/cri"
)

// usualSockets puts k3s and RKE2 first, as their nodes may also run Docker's containerd.
// /var/run is left out: it is a link to /run, and an absolute one would lead out of the host's root.
func usualSockets() []string {
	return []string{
		"/run/k3s/containerd/containerd.sock",
		"/run/containerd/containerd.sock",
		"/run/crio/crio.sock",
		"/run/cri-dockerd.sock",
		"/run/k3s/cri-dockerd/cri-dockerd.sock",
		"/run/k0s/containerd.sock",
		"/var/snap/microk8s/common/run/containerd.sock",
	}
}

// Find connects to the runtime of the node whose root directory is hostRoot. Where several answer, it takes the
// one that lists most pods that satisfy isOurs.
func Find(ctx context.Context, hostRoot string, timeout time.Duration, isOurs func(podUID string) bool) (*Client, error) {
	var best *Client
	var bestCount int
	var failure error
	for _, socket := range usualSockets() {
		client, count, err := try(ctx, filepath.Join(hostRoot, socket), timeout, isOurs)
		if err != nil {
			// Docker's own containerd is the least likely to be the one that was meant.
			if !errors.Is(err, fs.ErrNotExist) && (failure == nil || errors.Is(failure, cri.ErrNotCRI)) {
				failure = err
			}
			continue
		}
		if best == nil || count > bestCount {
			// The swap leaves the loser in client, to be closed.
			best, client = client, best
			bestCount = count
		}
		if client != nil {
			_ = client.Close()
		}
	}
	switch {
	case best != nil && bestCount == 0 && failure != nil && !errors.Is(failure, cri.ErrNotCRI):
		// The runtime that answered has none of our pods, so ours is the one that did not.
		_ = best.Close()
		return nil, failure
	case best != nil:
		return best, nil
	case failure != nil:
		return nil, failure
	}
	return nil, fmt.Errorf("%w under %s (tried %s)", cri.ErrNoSocket, hostRoot, strings.Join(usualSockets(), ", "))
}

// try connects to a socket and counts our pods among those that it lists.
func try(ctx context.Context, socket string, timeout time.Duration, isOurs func(string) bool) (*Client, int, error) {
	client, err := Dial(ctx, socket, timeout)
	if err != nil {
		return nil, 0, err
	}
	sandboxes, err := client.Sandboxes(ctx, "")
	if err != nil {
		_ = client.Close()
		return nil, 0, err
	}
	count := 0
	for _, sandbox := range sandboxes {
		if sandbox.Ready && isOurs(sandbox.Pod.UID) {
			count++
		}
	}
	return client, count, nil
}
