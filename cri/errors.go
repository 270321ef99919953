package cri

import "errors"

// Errors that a client's calls wrap.
var (
	// ErrNotFound means that the container no longer exists, or has stopped and can no longer be described.
	ErrNotFound = errors.New("no such container")
	// ErrNotCRI means that the socket answers but does not serve CRI v1, as Docker's own containerd.
	ErrNotCRI = errors.New("it does not serve CRI v1")
	// ErrNoSocket means that none of the usual sockets exists.
	ErrNoSocket = errors.New("no CRI socket found")
)
