// Package vpa tests the size of replacements against the real Vertical Pod Autoscaler, driving real agents.
//
// The suite has the build tag e2e. VPA listens on all interfaces, so `make e2e-vpa` runs it in a network namespace of its own.
package vpa
