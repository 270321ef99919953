apiVersion: v2
name: actuary
description: Checks that the kernel enforces the CPU and memory that Kubernetes says a pod has
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.27.0-0"
