// Package karpenter tests holds against the real Karpenter with its kwok provider, driving real agents.
//
// The suite has the build tag e2e. Karpenter listens on all interfaces, so `make e2e-karpenter` runs it in a
// network namespace of its own.
package karpenter
