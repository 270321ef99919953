// Package demo holds a recording of a real node, with kubelet 1.37.2, on which most pods have one fault.
package demo

import (
	"bytes"
	_ "embed"
	"io"
)

//go:embed node.tar.gz
var archive []byte

// Archive returns the recording as a snapshot.
func Archive() io.Reader { return bytes.NewReader(archive) }
