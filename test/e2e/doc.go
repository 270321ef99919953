// Package e2e tests Actuary, installed from deploy, under a real kubelet, runtime and kernel.
//
// The suite has the build tag e2e, and is run by the e2e targets of the Makefile.
package e2e
