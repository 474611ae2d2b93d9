#!/bin/sh
# Usage: verify.sh REPOSITORY TEST_COMMAND
# Writes the change as a patch, and tests it in a fresh clone: what passes is what gets applied.
set -eu
run=$PWD

git clone --quiet --shared --no-checkout "$1" "$TMPDIR/clone"
cd "$TMPDIR/clone"
git checkout --quiet --detach "$(cat "$run/base/commit")"
git --work-tree="$run/tree" add --all
git diff --cached --binary >"$run/verify/change.patch"
git reset --quiet --hard
git apply --index "$run/verify/change.patch"
sh -c "$2"
