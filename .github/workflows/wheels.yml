# Builds each wheel on its own kind of machine, and opens the frozen vectors with it there.
name: wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep line endings as they are checked in
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95

      - if: runner.os != 'Windows'
        run: make wheels
      - if: runner.os == 'Windows'
        run: |
          python -m pip install -r requirements/build.txt
          maturin build --release --locked --out wheels

      - name: Try the wheel
        run: |
          python -m pip install --no-index --find-links wheels arrowmask
          python tests/frozen/check.py
      - uses: actions/upload-artifact@v4
        with:
          name: arrowmask-${{ runner.os }}-${{ runner.arch }}
          path: |
            wheels/arrowmask-*
            wheels/SHA256SUMS
          if-no-files-found: error
