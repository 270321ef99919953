# Builds the programs, their archives and the krew manifest. Run it through `make dist`, which sets the environment.
version: 2
project_name: actuary
dist: bin/release
snapshot:
  version_template: "{{ .Env.VERSION }}"
# deploy/release.mk sums the archives together with the chart and the image.
checksum:
  disable: true

# GoReleaser cannot take its targets from the environment, so each is a build that PLATFORMS can skip.
builds:
  - &program
    id: linux-amd64
    targets: [linux_amd64]
    skip: '{{ not (contains .Env.PLATFORMS "linux-amd64") }}'
    main: ./cmd/actuary
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    mod_timestamp: "{{ .Env.COMMIT_SECONDS }}"
    tags: [grpcnotrace]
    ldflags: ["-s -w -X github.com/kube-actuary/actuary/cmd/internal/program.release={{ .Version }}"]
  - {<<: *program, id: linux-arm64, targets: [linux_arm64], skip: '{{ not (contains .Env.PLATFORMS "linux-arm64") }}'}
  - {<<: *program, id: darwin-amd64, targets: [darwin_amd64], skip: '{{ not (contains .Env.PLATFORMS "darwin-amd64") }}'}
  - {<<: *program, id: darwin-arm64, targets: [darwin_arm64], skip: '{{ not (contains .Env.PLATFORMS "darwin-arm64") }}'}
  - {<<: *program, id: windows-amd64, targets: [windows_amd64], skip: '{{ not (contains .Env.PLATFORMS "windows-amd64") }}'}
  # The agent is only in the image.
  - &agent
    <<: *program
    id: agent-linux-amd64
    main: ./cmd/actuary-agent
    binary: actuary-agent
  - {<<: *agent, id: agent-linux-arm64, targets: [linux_arm64], skip: '{{ not (contains .Env.PLATFORMS "linux-arm64") }}'}

# Owners, modes and times are fixed, so that the same commit gives the same bytes.
archives:
  - name_template: "actuary-{{ .Version }}-{{ .Os }}-{{ .Arch }}"
    ids: [linux-amd64, linux-arm64, darwin-amd64, darwin-arm64, windows-amd64]
    formats: [tar.gz]
    builds_info: {owner: root, group: root, mode: 0755}
    files:
      - src: LICENSE
        info: &text {owner: root, group: root, mode: 0644, mtime: "{{ .Env.COMMIT_TIME }}"}
      - src: README.md
        info: *text

krews:
  - name: actuary
    skip_upload: true
    repository: {owner: kubernetes-sigs, name: krew-index}
    url_template: "{{ .Env.SOURCE_URL }}/releases/download/v{{ .Version }}/{{ .ArtifactName }}"
    homepage: "{{ .Env.SOURCE_URL }}"
    short_description: Check that the kernel enforces pods' resources
    description: |
      Shows where the CPU and memory that the kernel enforces differ from what
      Kubernetes allocated to a pod, and explains why.
    caveats: |
      Most commands need Actuary's agent in the cluster.
