name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      FLEXIBIT_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: .ci/run
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: failed-figures
          path: _build/failed-figures
          if-no-files-found: ignore
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  # To publish, set Pages' source to "GitHub Actions" and the variable PUBLISH_BOOK to true.
  publish:
    needs: check
    if: github.ref == 'refs/heads/main' && vars.PUBLISH_BOOK == 'true'
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
