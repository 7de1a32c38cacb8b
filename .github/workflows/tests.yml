name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    name: Linux, and Windows under Wine
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Let the tests attach, and make namespaces
        run: sudo sysctl kernel.yama.ptrace_scope=0 kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  linux-arm64:
    name: Linux, arm64
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Let the tests attach, and find their core files
        run: sudo sysctl kernel.yama.ptrace_scope=0 kernel.core_pattern=core
      - run: scripts/setup && .venv/bin/pip install numpy
      - run: .venv/bin/libtrace doctor
      - run: scripts/test -m arm64

  windows:
    name: Windows, Python ${{ matrix.python }}
    runs-on: windows-2022 # its image has mingw-w64 and LLVM, which build the tests' DLLs
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[test]" numpy
      - run: python -m libtrace doctor
      - run: python -m pytest --numprocesses auto

  macos:
    name: macOS, ${{ matrix.machine }}, Python from ${{ matrix.python }}
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        machine: [macos-15, macos-15-intel, macos-26]
        python: [uv]
        include:
          - machine: macos-26
            python: Homebrew # a framework build, whose launcher starts the real program
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6 # its Pythons lack the hardened runtime, which would forbid an attach
      - if: matrix.python == 'uv'
        run: uv venv --seed --managed-python --python 3.12
      - if: matrix.python == 'Homebrew'
        run: |
          brew install python@3.13
          "$(brew --prefix python@3.13)/bin/python3.13" -m venv .venv
      - run: sudo DevToolsSecurity -enable
      - run: scripts/test -m macos
      - run: sudo .venv/bin/libtrace doctor
