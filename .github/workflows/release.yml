# A tag vX.Y.Z builds the four archives, and publishes them with install.sh.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        include:
          # These images have glibc 2.28 and a recent compiler.
          - runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
          - runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
          - runner: macos-15-intel
          - runner: macos-15
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Update Rust
        if: runner.os == 'macOS'
        run: rustup update stable

      - name: Build
        run: ./dev dist

      - name: Install it, and check that it is the tag's version
        run: |
          ./install.sh --archive target/dist/smidge-*.tar.gz --version "$GITHUB_REF_NAME" --prefix "$RUNNER_TEMP/try" --no-modify-path
          "$RUNNER_TEMP/try/bin/smidge" -C example -m smollm2-135m -p 'Where is the bug?' --time-limit 120 || [ $? = 1 ]

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/smidge-*.tar.gz*

  # Within the workspace, a crate can lean on a feature that only another turns on.
  crates:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build each crate from its own package
        run: |
          rustup update stable
          cargo package --locked --workspace --exclude smidge-fuzz

  publish:
    needs: [archive, crates]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v4
        with:
          path: assets
          merge-multiple: true

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sed "s|^releases=''|releases='$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases'|" install.sh >assets/install.sh
          gh release create "$GITHUB_REF_NAME" assets/* --verify-tag --notes-file CHANGELOG.md
