# shellcheck shell=sh
# An MCP server of the 2025 kind. It lists its tools on two pages.
#
# Modes, as the first argument:
#   normal
#   no-tools        lists nothing
#   repeats-cursor  its list never ends
#   empty-cursor    its second page has the cursor ""
#   ends-empty      its only page ends in the cursor "", which starts the list again
#   mute            never answers
#   dies            exits before the handshake
#   stubborn        outlives its stdin and ignores TERM
#   current-only    has no handshake, as in the 2026 version

mode=$1
log=${0%.sh}.log
note() { { echo "$1" >>"$log"; } 2>/dev/null; }
result() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
error() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
text() { result '{"content":[{"type":"text","text":"'"$1"'"}]}'; }
filler() { head -c "$1" /dev/zero | tr '\0' x; }
# The string under a key of the request, still escaped.
field() {
	value=${line#*\""$1"\":\"}
	value=${value%%\"[,\}]*}
}
tools() {
	for name; do printf '{"name":"%s","inputSchema":{"type":"object"}}\n' "$name"; done | paste -sd, -
}

typed() { printf '{"name":"%s","inputSchema":{"type":"object"},"outputSchema":%s}' "$1" "$2"; }

call() {
	case $1 in
	echo)
		field text
		text "$value"
		;;
	ledger) result '{"isError":true,"content":[{"type":"text","text":"ledger locked"}]}' ;;
	open_count) result '{"content":[],"structuredContent":{"open":0}}' ;;
	nothing) result '{"content":[{"type":"text","text":"none"}],"structuredContent":{}}' ;;
	picture) result '{"content":[{"type":"image","mimeType":"image/png","data":"AA=="}]}' ;;
	total)
		field kind
		case $value in
		fitting) result '{"content":[],"structuredContent":{"cents":5}}' ;;
		unfit) result '{"content":[],"structuredContent":{"cents":"five"}}' ;;
		plain) text five ;;
		*) call ledger ;;
		esac
		;;
	tangled) result '{"content":[],"structuredContent":{"text":"'"$(filler 4000000)"'"}}' ;;
	relay) error -32001 "Request timed out" ;;
	grow)
		grown=",$(tools added)"
		echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
		text grown
		;;
	send_invoice) ;;
	crash)
		echo "out of ink, with $STUB_TOKEN" >&2
		exit 3
		;;
	flood)
		filler 5000000 >&2
		text flooded
		;;
	long) text "$(filler 300000)" ;;
	huge) text "$(filler 17000000)" ;;
	reveal) text "$STUB_TOKEN $STUB_SETTING $HOME" ;;
	read_file)
		field path
		text "$(cat "$value" 2>/dev/null || echo unreadable)"
		;;
	put_off)
		case $line in
		*'"requestState":"later"'*) text resumed ;;
		*) result '{"resultType":"input_required","requestState":"later"}' ;;
		esac
		;;
	*) error -32602 "no such tool" ;;
	esac
}

note "start $$"
echo "a banner that is not JSON"
case $mode in
dies)
	echo "no database is configured" >&2
	exit 3
	;;
mute)
	echo "waiting for a login" >&2
	exec sleep 600
	;;
stubborn) trap '' TERM ;;
esac

echo_tool='{"name":"echo","description":"Repeats text.","annotations":{"readOnlyHint":true},'
echo_tool=$echo_tool'"inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}'
typed_tools=$(typed total '{"required":["cents"],"properties":{"cents":{"type":"integer"}}}')
typed_tools=$typed_tools,$(typed mistyped '{"type":"text"}')
typed_tools=$typed_tools,$(typed tangled '{"properties":{"text":{"pattern":"(?=.*one)(?=.*two)"}}}')
grown=
while IFS= read -r line; do
	id=${line#*\"id\":}
	id=${id%%[,\}]*}
	field method
	case $mode:$value:$line in
	current-only:initialize:*) error -32601 "no handshake here" ;;
	*:initialize:*)
		result '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"stub","version":"1"}}'
		;;
	current-only:server/discover:*)
		result '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}'
		;;
	no-tools:tools/list:*) result '{"tools":[]}' ;;
	repeats-cursor:tools/list:*) result '{"tools":[],"nextCursor":"again"}' ;;
	ends-empty:tools/list:*) result '{"tools":['"$echo_tool"'],"nextCursor":""}' ;;
	empty-cursor:tools/list:*'"cursor":""'*) result '{"tools":['"$(tools ledger)"']}' ;;
	empty-cursor:tools/list:*) result '{"tools":['"$echo_tool"'],"nextCursor":""}' ;;
	*:tools/list:*'"cursor":"2"'*)
		result '{"tools":['"$(tools send_invoice crash flood long huge reveal read_file put_off)"']}'
		;;
	*:tools/list:*)
		result '{"tools":['"$echo_tool,$(tools ledger open_count nothing picture),$typed_tools$grown"'],"nextCursor":"2"}'
		;;
	"$mode":tools/call:*)
		name=${line%%\",\"arguments\"*}
		note "${name##*\"}"
		call "${name##*\"}"
		;;
	esac
done
[ "$mode" != stubborn ] || exec sleep 600
