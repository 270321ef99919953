name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, test-api, test-dist, e2e-kind]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade test builds the last release from the history.
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/actuary
          key: tools-${{ matrix.target }}-${{ hashFiles('test/tools/*/go.mod', 'test/internal/tools/prebuilt.go') }}
      - run: make ${{ matrix.target }} KIND=stock RACE=1
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: artifacts
          if-no-files-found: ignore
