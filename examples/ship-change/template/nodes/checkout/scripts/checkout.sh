#!/bin/sh
# Usage: checkout.sh REPOSITORY
set -eu

git -C "$1" rev-parse --verify 'HEAD^{commit}' >base/commit
git clone --quiet --shared --bare "$1" "$TMPDIR/git"
git --git-dir="$TMPDIR/git" --work-tree=tree read-tree --reset -u "$(cat base/commit)"
mkdir -p tree/src tree/tests
