#!/bin/sh
# Usage: files.sh REPOSITORY COMMIT
# Writes bytes and path for each tracked file.
set -eu
export LC_ALL=C

# Git quotes a name that holds a tab or a newline, so every row stays on one line.
git -C "$1" -c core.quotePath=false ls-tree -r --long "$2" >"$TMPDIR/tree"
awk -F '\t' '{ split($1, entry, " "); if (entry[2] == "blob") print entry[4] "\t" $2 }' \
	"$TMPDIR/tree" >files/sizes.tsv
