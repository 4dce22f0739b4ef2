name: release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  image:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Build and push
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME}-${ARCH}"
          make image IMAGE="$image" BUILDER=docker
          docker push "$image"

  cli:
    strategy:
      matrix:
        include:
          - {platform: linux_amd64, runner: ubuntu-22.04}
          - {platform: linux_arm64, runner: ubuntu-22.04-arm}
          - {platform: darwin_arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v4
      - name: Build
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --locked --release --bin flux-cue
          tar -czf "flux-cue_${PLATFORM}.tar.gz" LICENSE -C target/release flux-cue
      - uses: actions/upload-artifact@v4
        with: {name: "flux-cue-${{ matrix.platform }}", path: "flux-cue_*.tar.gz"}

  publish:
    needs: [image, cli]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: release, merge-multiple: true}
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME}"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          cp deploy/*.yaml release/
          sed -i "s|image: cue-controller:.*|image: $image|" release/cue-controller.deployment.yaml
          (cd release && sha256sum -- * > ../checksums.txt)
          gh release create "$GITHUB_REF_NAME" --generate-notes release/* checksums.txt
