#!/usr/bin/env bash
# usage: dist.sh VERSION LDFLAGS
# Builds the release archives and their checksums into dist/. `make dist` runs it.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 ldflags=$2

rm -rf dist
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}; do
  os=${platform%/*} arch=${platform#*/}
  name=runstitch_${version}_${os}_${arch}
  echo "$name"
  mkdir -p "dist/$name"
  GOOS=$os GOARCH=$arch go build -ldflags "$ldflags" -o "dist/$name/" ./cmd/runstitch
  cp -R README.md docs examples "dist/$name/"
  if [[ $os == windows ]]; then
    (cd dist && zip -qr "$name.zip" "$name")
  else
    tar -C dist -czf "dist/$name.tar.gz" "$name"
  fi
  rm -r "dist/$name"
done
cd dist
shasum -a 256 runstitch_* >SHA256SUMS
