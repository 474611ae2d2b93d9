#!/usr/bin/env bash
# Builds the release archive for this machine's platform, with its checksum, in target/dist.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --locked --release --bin piflowctl
version=$(target/release/piflowctl --version | cut -d ' ' -f 2)
name=piflowctl-$version-$(rustc --print host-tuple)
staging=target/dist/$name

rm -rf "$staging"
mkdir -p "$staging/completions"
cp target/release/piflowctl "$staging"
tar -c --exclude runs --exclude .harness README.md CHANGELOG.md LICENSE docs examples | tar -x -C "$staging"
strip "$staging/piflowctl"
for shell in bash fish zsh; do
	"$staging/piflowctl" completions "$shell" >"$staging/completions/piflowctl.$shell"
done

cd target/dist
tar -czf "$name.tar.gz" "$name"
shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256"
echo "target/dist/$name.tar.gz"
