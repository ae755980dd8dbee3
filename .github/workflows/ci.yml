name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.command }} (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", command: .ci/run }
          - { python: "3.11", command: make test-oldest }
          - { python: "3.13", command: make test }
          - { python: "3.13", command: make test-install }
    steps:
      - uses: actions/checkout@v5
      # No pip cache: hnswlib is compiled for the processor that builds it.
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install emulators for the SIMD kernels
        run: sudo apt-get update && sudo apt-get install -y gcc-aarch64-linux-gnu qemu-user libsimde-dev
      - run: ${{ matrix.command }}

  wheels:
    if: github.event_name != 'pull_request'
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
    steps:
      - uses: actions/checkout@v5
      - run: pipx run cibuildwheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
