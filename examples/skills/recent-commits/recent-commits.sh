#!/bin/sh
# Usage: recent-commits.sh PROJECT --hours N
set -eu
cd "$1"
[ -e .git ] || {
	echo '- none: the project is not a git repository'
	exit
}
commits=$(git log --branches --remotes --no-merges --since="$3 hours ago" --format='- %s (%an)')
printf '%s\n' "${commits:-- none}" |
	awk 'NR <= 30; END { if (NR > 30) print "- and " NR - 30 " more" }'
