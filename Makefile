# `make help` lists the targets. Tools are built from the pins in test/tools, and kept outside the checkout.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE ?= actuary:dev
PROFILE ?= default
RUN ?= .

BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X github.com/kube-actuary/actuary/cmd/internal/cli.release=$(VERSION)'
TOOL := go -C test run ./cmd/tool
E2E = bin/e2e.test -test.v -test.timeout=3h $(E2E_FLAGS)

.PHONY: help
help: ## List the targets
	@grep -h '^[a-z].*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | expand -t 18

.PHONY: build
build: ## Build bin/actuary
	$(BUILD) -o bin/actuary ./cmd/actuary

.PHONY: demo
demo: build ## Verify the built-in recording of a broken node
	@# The recording has faults, so the right exit status is 1.
	bin/actuary verify --demo || test $$? = 1

.PHONY: lint
lint: ## Run golangci-lint and go vet, on the tests too
	go vet ./...
	go -C test vet -tags e2e ./...
	lint=$$($(TOOL) golangci-lint); "$$lint" run ./...; cd test; "$$lint" run ./...

.PHONY: test
test: lint ## Lint, then run the unit and integration tests with the race detector; needs no root
	go test -race ./...
	$(TOOL) etcd kube-apiserver >/dev/null
	go -C test test -race -count=1 -timeout=20m ./...

.PHONY: testnode
testnode:
	cd test; $(BUILD) -o ../bin/ ./cmd/testnode ./cmd/kindcluster

.PHONY: node-up node-down
node-up: testnode ## Start the emulated node, as root; PROFILE picks the kind
	bin/testnode -profile $(PROFILE) up
node-down: testnode ## Stop it
	bin/testnode -profile $(PROFILE) down

.PHONY: image-archive
image-archive: build ## Build the image as bin/actuary.tar, with no daemon
	go -C test run ./cmd/image save ../bin/actuary.tar $(IMAGE) ../bin/actuary

.PHONY: e2e-suite
e2e-suite: override IMAGE := actuary:dev
e2e-suite: image-archive testnode
	for name in workload nriplugin; do \
		(cd test; $(BUILD) -o ../bin/ ./cmd/$$name; go run ./cmd/image save ../bin/$$name.tar actuary.test/$$name:1 ../bin/$$name); \
	done
	go -C test test -c -tags e2e -o ../bin/e2e.test ./e2e

.PHONY: smoke e2e
smoke: e2e-suite ## Catch a failed resize on the emulated node, as root
	bin/testnode run $(E2E) -test.run='^TestSmoke$$'
e2e: e2e-suite ## Run the whole suite on the emulated node; PROFILE and RUN narrow it
	bin/testnode -profile $(PROFILE) run $(E2E) -test.run='$(RUN)'
