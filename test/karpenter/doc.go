// Package karpenter tests holds and the controller against the real Karpenter with its kwok provider.
//
// The suite has the build tag e2e. Karpenter listens on all interfaces, so `make e2e-karpenter` runs it in a
// network namespace of its own.
package karpenter
