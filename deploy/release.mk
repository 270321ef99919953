# The targets of a release. The Makefile includes this file, and CONTRIBUTING.md describes the steps.

# Where the image and the chart go, such as registry.example/team. The packaged chart pulls its image from there.
REGISTRY ?=
SOURCE_URL ?= https://github.com/kube-actuary/actuary
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
# For a registry on loopback, pass --plain-http.
HELM_PUSH_FLAGS ?=
# To sign with a key, pass --key FILE.
COSIGN_FLAGS ?=

WORK := bin/release
RELEASE := dist/actuary-$(VERSION)
COMMIT_TIME = $(shell TZ=UTC git log -1 --format=%cd --date=format-local:%FT%TZ)
COMMIT_SECONDS = $(shell git log -1 --format=%ct)
IMAGE_ARCHS = $(patsubst linux-%,%,$(filter linux-%,$(PLATFORMS)))

.PHONY: dist dist-archives dist-sboms dist-image dist-chart
dist: dist-archives dist-sboms dist-image dist-chart ## Build all files of a release in dist; the same commit gives the same bytes
	cd dist && LC_ALL=C && sha256sum actuary* >SHA256SUMS

dist-archives:
	rm -rf dist && mkdir dist
	VERSION=$(VERSION) PLATFORMS='$(PLATFORMS)' SOURCE_URL=$(SOURCE_URL) COMMIT_TIME=$(COMMIT_TIME) COMMIT_SECONDS=$(COMMIT_SECONDS) \
		"$$($(TOOL) goreleaser)" release --snapshot --clean --parallelism 1
	cp $(WORK)/*.tar.gz dist/
	cp $(WORK)/krew/actuary.yaml $(RELEASE)-krew.yaml

# syft writes the present time and a random namespace into each document, so sed replaces both.
dist-sboms: dist-archives
	syft=$$($(TOOL) syft); for platform in $(PLATFORMS) $(IMAGE_ARCHS:%=agent-linux-%); do \
		SYFT_CHECK_FOR_APP_UPDATE=false SYFT_FORMAT_PRETTY=true "$$syft" scan --quiet --output spdx-json \
			--source-name actuary-$$platform --source-version $(VERSION) file:$$(echo $(WORK)/$${platform}_*/actuary*) | \
		sed -e 's|"created": "[^"]*"|"created": "$(COMMIT_TIME)"|' \
			-e 's|"documentNamespace": "[^"]*"|"documentNamespace": "$(SOURCE_URL)/sbom/$(VERSION)/'$$platform'"|' \
			>$(RELEASE)-$$platform.spdx.json; \
	done

dist-image: dist-archives
	go -C test run ./cmd/image layout ../$(WORK)/image $(VERSION) $(SOURCE_URL) \
		$(foreach arch,$(IMAGE_ARCHS),$(arch)=../$$(echo $(WORK)/linux-$(arch)_*/actuary),../$$(echo $(WORK)/agent-linux-$(arch)_*/actuary-agent))
	tar --create --file $(RELEASE)-image.tar --directory $(WORK)/image --format=ustar --sort=name \
		--mtime=$(COMMIT_TIME) --owner=0 --group=0 --numeric-owner --mode=a-x,a=rX,u+w blobs index.json oci-layout

# Helm keeps the files' times in the package.
dist-chart: dist-archives
	cp -R deploy/chart $(WORK)/chart
	sed 's|^  registry: ""$$|  registry: "$(REGISTRY)"|' deploy/chart/values.yaml >$(WORK)/chart/values.yaml
	find $(WORK)/chart -exec touch -d $(COMMIT_TIME) {} +
	"$$($(TOOL) helm)" package $(WORK)/chart --version $(VERSION) --app-version $(VERSION) --destination dist

.PHONY: test-dist
test-dist: ## Check that two runs of dist, for linux-amd64, give the same bytes
	$(MAKE) dist PLATFORMS=linux-amd64
	cp dist/SHA256SUMS bin/SHA256SUMS.first
	umask 077; TZ=Asia/Tokyo $(MAKE) dist PLATFORMS=linux-amd64
	diff bin/SHA256SUMS.first dist/SHA256SUMS

.PHONY: publish
publish: ## Push the image and the chart that are in dist to REGISTRY
	$(if $(REGISTRY),,$(error set REGISTRY, as for `make dist`))
	cd dist && sha256sum --check --quiet SHA256SUMS
	helm=$$($(TOOL) helm); values=$$("$$helm" show values $(RELEASE).tgz); grep -qF 'registry: "$(REGISTRY)"' <<<"$$values" || \
		{ echo 'the chart in dist is for another registry: run `make dist REGISTRY=$(REGISTRY)`' >&2; exit 1; }
	rm -rf $(WORK)/push && mkdir -p $(WORK)/push && tar --extract --file $(RELEASE)-image.tar --directory $(WORK)/push
	"$$($(TOOL) crane)" push $(WORK)/push $(REGISTRY)/actuary:$(VERSION)
	"$$($(TOOL) helm)" push $(HELM_PUSH_FLAGS) $(RELEASE).tgz oci://$(REGISTRY)/charts

.PHONY: sign
sign: ## Sign what was published, and the checksums, with the identity of the release workflow
	$(if $(REGISTRY),,$(error set REGISTRY, as for `make publish`))
	cosign=$$($(TOOL) cosign); crane=$$($(TOOL) crane); \
	for repository in actuary charts/actuary; do \
		reference=$$("$$crane" digest --full-ref $(REGISTRY)/$$repository:$(VERSION)); \
		"$$cosign" sign --yes $(COSIGN_FLAGS) "$$reference"; \
	done; \
	"$$cosign" sign-blob --yes $(COSIGN_FLAGS) --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
