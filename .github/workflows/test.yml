name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

env:
  SMIDGE_TEST_NO_SKIPS: 1

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      # For the servers and linters that the tests use.
      - uses: mamba-org/setup-micromamba@v2

      - name: Allow the namespaces that the best sandbox needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - run: rustup update stable

      - run: ./dev test

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - run: rustup update stable

      - run: ./dev check
