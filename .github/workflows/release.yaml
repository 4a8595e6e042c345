# A tag such as v0.2.0 makes a draft release. The image is attached as an archive, and pushed to no registry.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  build:
    strategy:
      matrix:
        include:
        # The oldest Ubuntu on offer, since the plugin needs a glibc as new as the one that it was built with.
        - {runner: ubuntu-22.04, steps: plugin image chart}
        - {runner: ubuntu-22.04-arm, steps: plugin image}
        - {runner: macos-15, steps: plugin}
        - {runner: macos-15-intel, steps: plugin}
        - {runner: windows-2025, steps: plugin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
    - run: git config --global core.autocrlf false
    - uses: actions/checkout@v4
    - name: Check that the tag is the version
      run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
    - run: packaging/dist ${{ matrix.steps }}
    - uses: actions/upload-artifact@v4
      with: {name: "${{ matrix.runner }}", path: dist, if-no-files-found: error}
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with: {path: dist, merge-multiple: true}
    - run: DIST_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME" packaging/dist index
    - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
      env:
        GH_TOKEN: ${{ github.token }}
