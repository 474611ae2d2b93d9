#!/bin/sh
# Usage: report.sh REPOSITORY COMMIT
# Turns the other nodes' rows into report.md.
set -eu
export LC_ALL=C
tab=$(printf '\t')

# Names are other people's text, and must not be read as Markdown or HTML.
escape() { tr -d '\000-\010\013-\037' | sed 's/[][\\`*_<>|&~$!#]/\\&/g'; }

# Adds up the rows "NUMBER LABEL" that share a label.
total() {
	awk -F '\t' '{ sum[$2] += $1 } END { for (label in sum) printf "%.0f\t%s\n", sum[label], label }'
}

top_ten() { sort -t "$tab" -k1,1nr -k2 | sed -n '1,10p'; }

# Usage: table LABEL_HEADING NUMBER_HEADING, with rows "NUMBER LABEL" on standard input.
table() {
	escape | awk -F '\t' -v label="$1" -v unit="$2" '
    function size(n) {
      if (n < 1024) return n " B"
      return n < 1048576 ? sprintf("%.1f KiB", n / 1024) : sprintf("%.1f MiB", n / 1048576)
    }
    { number[NR] = $1 + 0; name[NR] = $2; if (number[NR] > most) most = number[NR] }
    END {
      if (NR == 0) { print "None.\n"; exit }
      print "| " label " | " unit " | |\n|---|--:|---|"
      for (row = 1; row <= NR; row++) {
        bar = ""
        for (step = 0; step * most < 20 * number[row]; step++) bar = bar "█"
        print "| " name[row] " | " (unit == "Size" ? size(number[row]) : number[row]) " | " bar " |"
      }
      print ""
    }'
}

# Usage: count NOUN, with one line for each on standard input.
count() { awk -v noun="$1" 'END { print NR " " noun (NR == 1 ? "" : "s") }'; }

overview() {
	printf '# %s\n\n' "$(printf '%s\n' "${1##*/}" | escape)"
	# shellcheck disable=SC2016 # The backticks are Markdown.
	printf 'At commit `%.12s`: %s, and %s by %s from %s to %s.\n\n' "$2" \
		"$(count file <files/sizes.tsv)" \
		"$(count commit <history/commits.tsv)" \
		"$(cut -f 2 history/commits.tsv | sort -u | count author)" \
		"$(cut -f 1 history/commits.tsv | sort | sed -n '1p')" \
		"$(cut -f 1 history/commits.tsv | sort | sed -n '$p')"
	if [ "$(cat pin/shallow)" = true ]; then
		printf 'This is a shallow clone, so older commits are not counted.\n\n'
	fi
}

files() {
	printf '## Files\n\n'
	awk -F '\t' '{
    sub(/"$/, "", $2)
    print $1 "\t" (match($2, /[^\/]\.[A-Za-z0-9]+$/) ? tolower(substr($2, RSTART + 1)) : "(none)")
  }' files/sizes.tsv | total | top_ten | table Extension Size
	top_ten <files/sizes.tsv | table 'Largest file' Size
}

history() {
	printf '## History\n\n'
	awk -F '\t' '{ print 1 "\t" $2 }' history/commits.tsv | total | top_ten | table Author Commits
	awk '{ print 1 "\t" substr($0, 1, 7) }' history/commits.tsv | total | sort -t "$tab" -k2 |
		tail -n 12 | table 'Month with commits' Commits
}

hot_spots() {
	printf '## Hot spots\n\nThe files that still exist and that the last 1000 commits changed most.\n\n'
	awk -F '\t' 'FILENAME == ARGV[1] { exists[$2]; next } $2 in exists' \
		files/sizes.tsv churn/changes.tsv | top_ten | table File Commits
}

loose_ends() {
	printf '## Loose ends\n\nLines that hold one of the words TODO, FIXME, XXX and HACK.\n\n'
	top_ten <markers/counts.tsv | table File Lines
}

{
	overview "$@"
	files
	history
	hot_spots
	loose_ends
} >report.md
