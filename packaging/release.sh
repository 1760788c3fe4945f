#!/usr/bin/env bash
# Builds one archive for each target, and their SHA256SUMS, in dist/.
#
#   packaging/release.sh
#   VERSION=v1.0.0 TARGETS="linux/amd64 darwin/arm64" packaging/release.sh
#
# VERSION defaults to what git describes. Windows archives need zip.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
targets=${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}
targets=${targets//,/ }

fail() {
	echo "release: $*" >&2
	exit 1
}

[[ $version =~ ^[A-Za-z0-9._+-]+$ ]] || fail "VERSION \"$version\" may hold only letters, digits and . _ + -"
[[ $targets == */* ]] || fail "TARGETS must list OS/ARCH pairs, such as linux/amd64"
known=$(go tool dist list)
for target in $targets; do
	grep -qxF -- "$target" <<<"$known" || fail "unknown target \"$target\": see go tool dist list"
	[[ $target != windows/* ]] || command -v zip >/dev/null || fail "$target needs zip: install it, or set TARGETS"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

for target in $targets; do
	os=${target%/*} arch=${target#*/}
	name=natsched_${version}_${os}_${arch}
	echo "$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch \
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$work/$name/" ./cmd/natsched
	for item in README.md CHANGELOG.md LICENSE docs; do
		[[ ! -e $item ]] || cp -R "$item" "$work/$name/"
	done
	[[ $os != linux ]] || cp packaging/natsched.service "$work/$name/"

	if [[ $os == windows ]]; then
		(cd "$work" && zip -qr "dist/$name.zip" "$name")
	else
		tar -C "$work" -czf "$work/dist/$name.tar.gz" "$name"
	fi
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256) # macOS
(cd "$work/dist" && "${checksum[@]}" natsched_* >SHA256SUMS)

# The last release stays until this one is whole.
rm -rf dist
mv "$work/dist" dist
ls dist
