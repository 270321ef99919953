#!/usr/bin/env bash
# Runs the benchmark on the emulated node, with kubelet and the runtime stopped. `make bench-node` calls it.
# Its arguments go to the test program. With -test.short, only the reading of cgroups is measured beside cAdvisor.
set -euo pipefail
tar -c -C bin actuary-agent cadvisor.test -C "$TESTNODE_DIR" admin.conf | ssh -F "$TESTNODE_DIR/ssh_config" node-1 '
	tar -x && systemctl stop kubelet containerd &&
	./cadvisor.test -test.v -test.benchtime=1x -actuary ./actuary-agent -admin admin.conf' "$@"
