# Checks the ios target against Apple's own Core ML and Swift.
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
