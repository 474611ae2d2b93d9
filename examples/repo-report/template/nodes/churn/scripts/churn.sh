#!/bin/sh
# Usage: churn.sh REPOSITORY COMMIT
# Writes, for each path, how many of the last 1000 commits changed it.
set -eu
export LC_ALL=C

git -C "$1" -c core.quotePath=false -c log.showRoot=true log --no-show-signature --no-renames \
	--max-count=1000 --name-only --format= "$2" -- >"$TMPDIR/paths"
awk 'length { count[$0]++ } END { for (path in count) print count[path] "\t" path }' \
	"$TMPDIR/paths" >"$TMPDIR/counts"
sort "$TMPDIR/counts" >churn/changes.tsv
