#!/bin/sh
# Usage: commits.sh REPOSITORY
set -eu

# Looking from the parent gives the previous tag when HEAD is the one just released.
since=$(git -C "$1" describe --tags --abbrev=0 HEAD^ 2>/dev/null) || since=
git -C "$1" log --no-show-signature --no-color --no-merges --max-count=200 --name-status \
	--format='%ncommit %h%n%B' "${since:+refs/tags/$since..}HEAD" -- >commits.txt
