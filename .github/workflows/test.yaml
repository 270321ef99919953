name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [test, e2e-kind]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          cache-dependency-path: "**/go.sum"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/actuary
          key: tools-${{ matrix.target }}-${{ hashFiles('test/tools/*/go.mod') }}
      - run: make ${{ matrix.target }} KIND=stock
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: artifacts
          if-no-files-found: ignore
