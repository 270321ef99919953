# `make help` lists the targets. Pinned tools are fetched or built on first use, and kept outside the checkout.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:

# Go compiles a package once for each set of flags, so every target uses this one. `make lint` runs vet.
# No target keeps debug information, so none is made.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -vet=off -gcflags=all=-dwarf=false $(shell go env GOFLAGS)
# The race detector needs cgo, so RACE=1 compiles everything a second time.
GO_TEST := $(if $(RACE),CGO_ENABLED=1 go test -race,go test)

# The tag v1.2.3 gives 1.2.3. With no tag it is 0.0.0-gCOMMIT, as a chart's version must be a semantic one.
VERSION ?= $(shell (git describe --tags --match 'v[0-9]*' --always --dirty 2>/dev/null || echo dev) | sed -E 's/^v//; s/^[0-9a-f]{7,}(-dirty)?$$/0.0.0-g&/')
LAST_RELEASE := 096a585
IMAGE ?= actuary:dev
PROFILE ?= default
NODES ?= 1
RUN ?= .
FUZZ_TIME ?= 1m
PODS ?= 100000
SEED ?= 1
RUNS ?= 10000
SHARD ?= 2h
ARCH := $(shell go env GOARCH)
BUILDER ?= $(shell for tool in docker podman buildah; do $$tool info >/dev/null 2>&1 && echo $$tool && break; done)
# kind runs on the host's Docker where that has cgroup v2, and otherwise inside the emulated machine.
KIND ?= $(if $(filter 2,$(shell docker info --format '{{.CgroupVersion}}' 2>/dev/null)),stock,emulated)

# grpcnotrace drops a debug page whose templates keep the linker from removing unused methods: 5 MB.
BUILD = go build -tags grpcnotrace -ldflags '-s -w -X github.com/kube-actuary/actuary/cmd/internal/program.release=$(VERSION)'
TOOL := go -C test run ./cmd/tool
E2E = bin/e2e.test -test.v -test.timeout=3h $(E2E_FLAGS)

.PHONY: help
help: ## List the targets
	@grep -h '^[a-z].*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | expand -t 18

.PHONY: build
build: ## Build bin/actuary and bin/actuary-agent
	$(BUILD) -o bin/ ./cmd/actuary ./cmd/actuary-agent

.PHONY: demo
demo: build ## Show the built-in recording of a broken node, and explain one of its pods
	@# The recording has faults, so the right exit status is 1.
	bin/actuary top --demo
	bin/actuary explain update-ignored --demo || test $$? = 1
	@echo; echo 'Next: `bin/actuary verify --demo` lists all its faults by cause, and `bin/actuary explain POD --demo` shows another pod.'

# golangci-lint's cache has each finding's absolute path, so one that two checkouts share loses the //nolint comments.
.PHONY: lint
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run golangci-lint and go vet, on the tests too, and actionlint
	go vet ./...
	go -C test vet -tags e2e ./...
	go -C test/cadvisor vet ./...
	lint=$$($(TOOL) golangci-lint); "$$lint" run ./...; for module in test test/cadvisor; do (cd $$module; "$$lint" run ./...); done
	"$$($(TOOL) actionlint)" .github/workflows/*

.PHONY: test
test: ## Run the tests that need only Go; RACE=1 adds the race detector
	$(GO_TEST) ./...

.PHONY: test-api
test-api: ## Test the agent and the chart against a real API server; RUN narrows it, RACE=1 as above
	$(TOOL) etcd kube-apiserver kube-controller-manager helm >/dev/null
	cd test; $(GO_TEST) -count=1 -timeout=20m -run '$(RUN)' ./...

.PHONY: test-alerts
test-alerts: ## Unit-test the alert rules with Debian's promtool
	"$$($(TOOL) promtool)" test rules deploy/alerts_test.yaml

.PHONY: differential
differential: ## Compare with kubelet's own code of each release, on PODS random pods from SEED
	GOGC=400 go -C test test ./differential -v -count=1 -timeout=3h -run '/$(RUN)' -generate=$(PODS) -seed=$(SEED)

.PHONY: simulate test-guard
simulate: ## Run resize and reassert in RUNS seeded scenarios, against a model of a cluster
	go test ./cmd/internal/cli -count=1 -timeout=1h -run '^TestNoWriteDoesHarm$$' -runs=$(RUNS)
test-guard: GUARD := $(CURDIR)/agent/plugin/resize/guard.go
test-guard: ## Take each check out of the guard in turn, and expect the simulation to fail
	mkdir -p bin && echo '{"Replace": {"$(GUARD)": "$(CURDIR)/bin/guard.txt"}}' >bin/overlay.json
	for check in $$(grep -oE '^\s+check[A-Za-z]+,$$' $(GUARD)); do \
		grep -vxE "\s+$$check" $(GUARD) >bin/guard.txt; \
		go test -overlay bin/overlay.json ./cmd/internal/cli -failfast -run '^TestNoWriteDoesHarm$$' >bin/guard.log || true; \
		echo -n "without $$check"; grep -m1 -o ' the first run: .*\| a later run: .*' bin/guard.log || { echo ' the simulation finds no harm'; exit 1; }; \
	done

.PHONY: fleet-model
fleet-model: ## Run release by fit on seeded fleets, beside kube-scheduler's own filters, from SEED
	GOGC=400 go -C test/fleetmodel test -v -count=1 -timeout=1h -seed=$(SEED)

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZ_TIME
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' agent cgroup cmd cri | while IFS=': ' read -r file _ name; do \
		go test "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME); \
	done

.PHONY: manifests
manifests: ## Copy the chart's defaults to where templates can read them, and render the plain manifests
	cp deploy/chart/values.yaml deploy/chart/files/defaults.yaml
	"$$($(TOOL) helm)" template actuary deploy/chart --namespace actuary --no-hooks --set test.enabled=false --kube-version 1.33.0 >deploy/manifests/actuary.yaml

.PHONY: image image-archive push
image: ## Build IMAGE from the Dockerfile, with docker, podman or buildah
	$(or $(BUILDER),$(error found no working docker, podman or buildah; `make image-archive` needs none)) \
		build --build-arg VERSION=$(VERSION) $(BUILD_FLAGS) --tag $(IMAGE) .
image-archive: bin/linux-$(ARCH)/actuary ## Build the same image as bin/actuary.tar, with no daemon
	go -C test run ./cmd/image save ../bin/actuary.tar $(IMAGE) ../$< ../$<-agent
push: bin/linux-amd64/actuary bin/linux-arm64/actuary ## Publish IMAGE for amd64 and arm64, with no daemon
	go -C test run ./cmd/image push $(IMAGE) $(foreach arch,amd64 arm64,$(arch)=../bin/linux-$(arch)/actuary,../bin/linux-$(arch)/actuary-agent)

# It also makes actuary-agent.
bin/%/actuary: FORCE
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) $(BUILD) -o $(@D)/ ./cmd/actuary ./cmd/actuary-agent
FORCE:

include deploy/release.mk

.PHONY: testnode
testnode:
	cd test; $(BUILD) -o ../bin/ ./cmd/testnode ./cmd/kindcluster

.PHONY: node-up node-down
node-up: testnode ## Start the emulated node, as root; PROFILE picks the kind
	bin/testnode -profile $(PROFILE) up
node-down: testnode ## Stop it
	bin/testnode -profile $(PROFILE) down

.PHONY: e2e-suite
e2e-suite: override IMAGE := actuary:dev
e2e-suite: build image-archive testnode $(if $(filter smoke,$(MAKECMDGOALS)),,bin/released/actuary.tar)
	for name in workload nriplugin; do \
		(cd test; $(BUILD) -o ../bin/ ./cmd/$$name; go run ./cmd/image save ../bin/$$name.tar actuary.test/$$name:1 ../bin/$$name); \
	done
	cd test; $(BUILD) -o ../bin/ ./cmd/relay ./cmd/cristatus
	$(TOOL) kubectl helm $(if $(filter smoke,$(MAKECMDGOALS)),,kind prometheus) >/dev/null
	go -C test test -c -tags e2e -o ../bin/e2e.test ./e2e

# The chart and the image of the last release, for the upgrade test.
bin/released/actuary.tar:
	rm -rf $(@D) && mkdir -p $(@D)/source && git archive $(LAST_RELEASE) | tar -x -C $(@D)/source
	cd $(@D)/source && $(BUILD) -buildvcs=false -o ../ ./cmd/actuary ./cmd/actuary-agent
	mv $(@D)/source/deploy/chart $(@D) && rm -r $(@D)/source
	go -C test run ./cmd/image save ../$@ actuary:released ../$(@D)/actuary ../$(@D)/actuary-agent

.PHONY: smoke e2e
smoke: e2e-suite ## Catch a failed resize on the emulated node, as root
	bin/testnode run $(E2E) -test.run='^TestSmoke$$'
e2e: e2e-suite ## Run the whole suite, shared among NODES emulated nodes; PROFILE and RUN narrow it
	rm -rf bin/claims && mkdir bin/claims
	for number in $$(seq $(NODES)); do \
		(bin/testnode -profile $(PROFILE) -number $$number run $(E2E) -test.run='$(RUN)' -claims=bin/claims 2>&1 | sed -u "s/^/$$number| /") & \
		runs+=($$!); \
	done; \
	status=0; for run in "$${runs[@]}"; do wait $$run || status=1; done; exit $$status

.PHONY: e2e-kind
e2e-kind: e2e-suite ## Run the suite on kind; KIND is stock or emulated
	if [ $(KIND) = stock ]; then bin/kindcluster $(E2E) -test.run='$(RUN)'; \
	else bin/testnode -profile kind run bin/kindcluster $(E2E) -test.run='$(if $(filter .,$(RUN)),^TestSmoke$$,$(RUN))'; fi

.PHONY: e2e-matrix
e2e-matrix: e2e-suite ## Run the scenarios that depend on the node, on each kind of emulated node
	bin/testnode profiles | while read -r profile scenarios; do \
		bin/testnode -profile $$profile run $(E2E) -test.run="^Test($$scenarios)$$" </dev/null; \
	done

.PHONY: e2e-upstream
e2e-upstream: e2e-suite ## Run Kubernetes' own resize specs on the emulated node for SHARD; run it again to resume
	go -C test/tools/resizespecs build -o ../../../bin/ .
	$(TOOL) busybox >/dev/null
	bin/testnode -profile crun run $(E2E) -test.timeout=0 -test.run='^TestUpstream$$' -upstream=artifacts/upstream -upstream-shard=$(SHARD)

.PHONY: e2e-karpenter
e2e-karpenter: build ## Test holds and the controller against the real Karpenter, as root
	$(TOOL) etcd kube-apiserver kube-controller-manager kube-scheduler helm karpenter >/dev/null
	GOTOOLCHAIN=auto go -C test/tools/karpenter mod download sigs.k8s.io/karpenter
	go -C test test -c -tags e2e -o ../bin/karpenter.test ./karpenter
	unshare --net sh -c 'ip link set lo up && bin/karpenter.test -test.v -test.timeout=1h -test.parallel=2 -test.run="$(RUN)"'

.PHONY: e2e-vpa
e2e-vpa: build ## Test the size of replacements against the real VPA, as root
	$(TOOL) etcd kube-apiserver kube-controller-manager vpa-admission-controller vpa-updater >/dev/null
	go -C test/tools/vpa mod download k8s.io/autoscaler/vertical-pod-autoscaler
	go -C test test -c -tags e2e -o ../bin/vpa.test ./vpa
	unshare --net sh -c 'ip link set lo up && bin/vpa.test -test.v -test.timeout=30m -test.parallel=6 -test.run="$(RUN)"'

.PHONY: soak
soak: ## Look for leaks in 20 minutes of churn and faults
	go -C test test ./integration -v -timeout=1h -run '^TestSoak$$' -soak=20m

.PHONY: bench bench-node
bench: ## Measure the agent against a real API server, for about three hours; RUN narrows it
	SIMULATED_NODES_DIR=/dev/shm go -C test test ./integration -v -timeout=5h -run '^$$' -bench '$(RUN)' -benchtime=1x
bench-node: build testnode ## Measure it beside cAdvisor, and under its memory limit, on the emulated node, as root
	go -C test/cadvisor test -c -o ../../bin/cadvisor.test
	bin/testnode run test/cadvisor/run.sh -test.bench='$(RUN)'
