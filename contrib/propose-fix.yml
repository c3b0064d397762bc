# Runs the tests and, if they fail, has smidge propose a fix in the run's summary and as an artifact.
# Copy this file to .github/workflows/, and propose-fix to .github/.
name: tests

on: [push, pull_request]

permissions:
  contents: read

env:
  TEST_COMMAND: python3 -m unittest

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      # Install the project's dependencies here.

      - name: Test
        id: test
        run: sh -c "$TEST_COMMAND"

      - name: Restore smidge and its model
        id: cache
        if: failure() && steps.test.outcome == 'failure'
        uses: actions/cache/restore@v4
        with:
          path: ~/smidge
          key: smidge-${{ runner.arch }}-${{ vars.SMIDGE_REVISION }}

      - name: Install smidge and its model
        id: install
        if: failure() && steps.test.outcome == 'failure' && steps.cache.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.SMIDGE_REPOSITORY }}
          REVISION: ${{ vars.SMIDGE_REVISION }}
        run: |
          cargo install --locked --root ~/smidge --git "$REPOSITORY" --rev "$REVISION" smidge
          SMIDGE_HOME=~/smidge/home ~/smidge/bin/smidge models pull

      # The usual cache action saves only after a green job.
      - name: Save smidge and its model
        if: failure() && steps.install.outcome == 'success'
        uses: actions/cache/save@v4
        with:
          path: ~/smidge
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: Propose a fix
        id: propose
        if: failure() && steps.test.outcome == 'failure'
        run: |
          export PATH="$PATH:$HOME/smidge/bin" SMIDGE_HOME="$HOME/smidge/home"
          .github/propose-fix "$RUNNER_TEMP/fix" "$TEST_COMMAND" --time-limit 900 || true
          cat "$RUNNER_TEMP/fix/summary.md" >>"$GITHUB_STEP_SUMMARY"

      - name: Keep the patch and the log
        if: failure() && steps.propose.outcome == 'success'
        uses: actions/upload-artifact@v4
        with:
          name: proposed-fix
          path: ${{ runner.temp }}/fix
