#!/bin/sh
# Usage: markers.sh REPOSITORY COMMIT
# Writes, for each text file, how many lines mark unfinished work.
set -eu
export LC_ALL=C

# The status is 1 when nothing matches.
git -C "$1" -c core.quotePath=false grep --no-color --count -I -w -E 'TODO|FIXME|XXX|HACK' "$2" -- \
	>"$TMPDIR/counts" || [ $? -eq 1 ]
# A row is COMMIT:PATH:COUNT, and the path may hold colons of its own.
awk -F : '{ print $NF "\t" substr($0, length($1) + 2, length($0) - length($1) - length($NF) - 2) }' \
	"$TMPDIR/counts" >markers/counts.tsv
