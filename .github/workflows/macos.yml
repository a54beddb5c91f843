# Runs the README's commands on Apple silicon, and checks the ios target against Apple's own
# Core ML and Swift.
# This workflow has not run yet: the project was built and tested on Linux only.
name: macOS

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  readme:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install, and release the sample for every target
        run: python3 -m venv .venv && .venv/bin/pip install -q . && .venv/bin/ldrdeploy release --sample

      - name: Use the sample as a user's own model
        run: |
          PATH="$PWD/.venv/bin:$PATH"
          ldrdeploy sample "$RUNNER_TEMP/own"
          cd "$RUNNER_TEMP/own"
          rm ldrdeploy.toml
          cp frames/scene_0000.jpg photo.jpg
          ldrdeploy inspect model.onnx
          ldrdeploy release model.onnx --data labels.csv --out release
          ldrdeploy locate release photo.jpg

      - name: Run the tests
        run: .ci/install && .venv/bin/pytest -n auto

  core-ml:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install ".[test]"

      - name: Compare Core ML with the simulation, and run the Swift package on it
        run: python -m pytest tests/backends/test_ios.py tests/backends/test_swift.py

      - name: Gate the sample on Core ML
        run: ldrdeploy release --sample --target ios --out "$RUNNER_TEMP/release"

      - name: Compile the sample's package for iOS
        working-directory: ${{ runner.temp }}/release/ios
        run: xcodebuild build -scheme LDRNet -destination generic/platform=iOS CODE_SIGNING_ALLOWED=NO
