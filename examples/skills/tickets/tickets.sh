#!/bin/sh
# Usage: tickets.sh PROJECT new --title T [--text X]
#        tickets.sh PROJECT append --number N --title T [--text X]
#        tickets.sh PROJECT list
# Ticket N is tickets/N.md. Moving it into a folder there, such as tickets/done/, closes it.
set -eu
cd "$1/tickets"
action=$2 number='' title='' text=''
shift 2
while [ $# -gt 0 ]; do
	case $1 in
	--number) number=$2 ;;
	--title) title=$(printf '%s' "$2" | tr '\r\n' '  ') ;;
	--text) text=$2 ;;
	esac
	shift 2
done

numbers() { sed -n 's|.*/\([1-9][0-9]*\)\.md$|\1|p' | sort -n; }
report() { printf '{"number": %s, "path": "tickets/%s.md"}\n' "$number" "$number"; }

case $action in
new)
	: "${title:?is required}"
	last=$(find . -name '*.md' | numbers | tail -n 1)
	number=$((${last:-0} + 1))
	# Another run may take the number first.
	until (set -C && : >"$number.md"); do
		[ -e "$number.md" ] || exit 1
		number=$((number + 1))
	done
	printf '# %s\n\n%s\n' "$title" "$text" >"$number.md"
	report
	;;
append)
	: "${number:?is required}" "${title:?is required}"
	[ -f "$number.md" ] || {
		echo "there is no open ticket $number" >&2
		exit 1
	}
	printf '\n## %s\n\n%s\n' "$title" "$text" >>"$number.md"
	report
	;;
list)
	open=$(printf '%s\n' ./*.md | numbers)
	[ -n "$open" ] || echo '- none'
	for number in $open; do
		printf -- '- %s: %s\n' "$number" "$(sed 's/^[^#]*# //; q' "$number.md" | tr -d '\r')"
	done
	;;
esac
