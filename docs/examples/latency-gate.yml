# Gates a model on a lab of devices. docs/ci.md says what to change.
name: model gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Where pip finds ldrdeploy: a git URL or a wheel.
  LDRDEPLOY: ${{ vars.LDRDEPLOY }}

jobs:
  build:
    runs-on: ubuntu-latest
    outputs:
      baseline: ${{ steps.baseline.outcome }}
    steps:
      - uses: actions/checkout@v4
        with:
          path: candidate
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha || github.event.before }}
          path: baseline
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$LDRDEPLOY"
      - name: Build the candidate
        working-directory: candidate
        run: ldrdeploy release --out ../releases/candidate
      - name: Summarise the candidate
        if: ${{ !cancelled() && hashFiles('releases/candidate/summary.md') != '' }}
        run: cat releases/candidate/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Build the baseline
        id: baseline
        # A base commit that fails must not block the change that mends it.
        continue-on-error: true
        working-directory: baseline
        run: ldrdeploy release --out ../releases/baseline
      - name: Say that there is no baseline
        if: ${{ steps.baseline.outcome == 'failure' }}
        run: echo "::warning::The base commit did not pass, so nothing is compared with it."
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }} # A release that failed has the report that says why.
        with:
          name: releases
          path: releases
          include-hidden-files: true

  measure:
    needs: build
    # Code from forks stays off the lab's machines.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { host: ubuntu-latest, device: local }
          - { host: [self-hosted, linux], device: "adb:SERIAL" }
          - { host: [self-hosted, macOS], device: "ios:UDID" }
    runs-on: ${{ matrix.host }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        # It fails on a fresh self-hosted Mac, so the lab's machines use their own Python.
        if: ${{ runner.environment == 'github-hosted' }}
        with:
          python-version: "3.12"
      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "$LDRDEPLOY"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - uses: actions/download-artifact@v4
        with:
          name: releases
          path: releases
      - name: Measure
        env:
          DEVICE: ${{ matrix.device }}
          TEAM: ${{ vars.APPLE_TEAM_ID }}
          BASELINE: ${{ needs.build.outputs.baseline == 'success' && 'releases/baseline' || '' }}
        # The verdict job decides, once it knows how many devices there are.
        run: |
          ldrdeploy gate releases/candidate ${BASELINE:+--baseline "$BASELINE"} \
            --device "$DEVICE" --team-id "$TEAM" --out results || test -f results/results.json
      - uses: actions/upload-artifact@v4
        with:
          name: results-${{ strategy.job-index }}
          path: results

  verdict:
    needs: [build, measure]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$LDRDEPLOY"
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
      - name: Decide
        run: |
          ldrdeploy gate --results results --out verdict \
            --require local --require adb:SERIAL --require ios:UDID
      - name: Summarise
        if: ${{ !cancelled() && hashFiles('verdict/summary.md') != '' }}
        run: cat verdict/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: verdict
          path: verdict
