name: Release
on:
  push:
    tags: ['v*']
  workflow_dispatch:
permissions:
  contents: read
jobs:
  packages:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    # The .deb needs a C library at least as new as the one that it was built with.
    container: rust:1.94-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: apt-get -qq update && apt-get -qq install dpkg-dev python3-venv python3-wheel
      # This builds the .deb, the static binary and the wheel that holds it, and runs `diagnose` from the two packages.
      - run: packaging/check deb wheel
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ runner.arch }}
          path: target/packages/*
  release:
    if: github.ref_type == 'tag'
    needs: packages
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum stallscope* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" --notes '' stallscope* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
