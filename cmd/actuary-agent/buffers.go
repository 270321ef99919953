package main

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// gRPC's own pool takes 1 MiB for any message above 32 KiB, as each list of a node's containers is. This one takes what
// the message needs. gRPC allows it to be set only in an init function.
func init() { experimental.SetDefaultBufferPool(mem.NewTieredBufferPool(256, 4<<10, 16<<10, 32<<10)) }
