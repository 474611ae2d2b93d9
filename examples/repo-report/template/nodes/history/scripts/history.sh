#!/bin/sh
# Usage: history.sh REPOSITORY COMMIT
# Writes date and author for each commit.
set -eu
export LC_ALL=C

git -C "$1" log --no-show-signature --date=short --format='%ad%x09%aN' "$2" -- >history/commits.tsv
