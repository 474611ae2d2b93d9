#!/bin/sh
# Usage: pin.sh REPOSITORY
set -eu

if ! commit=$(git -C "$1" rev-parse --quiet --verify 'HEAD^{commit}'); then
	echo "$1 is not the top folder of a git repository with a commit; pass --workspace" >&2
	exit 1
fi
printf '{"commit": "%s"}\n' "$commit" >pin/head.json
git -C "$1" rev-parse --is-shallow-repository >pin/shallow
