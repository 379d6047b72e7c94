name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: rust:1.94-bookworm
      # Docker's default profile bans perf events and eBPF, so their tests would be skipped.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt && rustup target add aarch64-unknown-linux-gnu
      - run: .ci/run
