# Publishes a release from a tag such as v0.3.0. CONTRIBUTING.md lists the variables and the secret that it needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  files:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Test, and build the files
        env:
          IMAGE: ${{ vars.REGISTRY }}/${{ vars.IMAGE_NAME }}
        run: |
          make quick
          make dist DIST_OPTIONS="--tag=$GITHUB_REF_NAME --image=$IMAGE --architecture=amd64 --architecture=arm64"
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist, if-no-files-found: error}

  image:
    needs: files
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_TOKEN }}
      - name: Build and push the image
        env:
          IMAGE: ${{ vars.REGISTRY }}/${{ vars.IMAGE_NAME }}
        run: >-
          docker buildx build --file packaging/Containerfile --platform linux/amd64,linux/arm64
          --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .

  # Last, so that no published chart names an image that is missing.
  release:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: >-
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag
          --notes "CHANGELOG.md lists the changes and the upgrade steps."
