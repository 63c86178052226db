name: Test and release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    strategy:
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # With CI set, the tests of files that are kept beside the repository would fail instead of skipping.
      - run: env -u CI make test

  release:
    if: github.ref_type == 'tag'
    needs: [test]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in to the registry
        run: |
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
      - name: Build the wheel, the chart, the manifests, the SBOM and their checksums
        run: make release IMAGE="$REGISTRY/isoline" TAG="$GITHUB_REF_NAME"
      - name: Publish the image, with its own SBOM
        run: >-
          docker buildx build --platform linux/amd64,linux/arm64 --sbom=true --provenance=true
          --tag "$REGISTRY/isoline:${GITHUB_REF_NAME#v}" --push .
      - name: Publish the chart
        run: helm push dist/release/isoline-*.tgz "oci://$REGISTRY/charts"
      - name: Publish the files
        run: gh release create "$GITHUB_REF_NAME" dist/release/* --verify-tag --notes-file CHANGELOG.md
