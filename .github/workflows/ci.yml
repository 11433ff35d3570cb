name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  ci:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/cudnn_ops-tests
          key: builds-${{ hashFiles('native/**', 'tests/support/**') }}
      - run: .ci/run

  # Finds out within a week when a new release of PyTorch, torchvision or JAX breaks something.
  unpinned:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: scripts/test_newest.sh
        env:
          UNPINNED: "1"
