#!/bin/sh
# The start of the stub pi; a test's own script follows it.
# shellcheck disable=SC2034

ARGS=$* MODEL=stub TOOLS='' SKILL='' SESSION=stub-$$ sessions=$TMPDIR COST=0.001 calls=0
while [ $# -gt 0 ]; do
	case $1 in
	--model) MODEL=$2 ;;
	--tools) TOOLS=$2 ;;
	--skill) SKILL=$2 ;;
	--session-id) SESSION=$2 ;;
	--session-dir) sessions=$2 ;;
	esac
	shift
done
PROMPT=$(cat)

emit() { printf '%s\n' "$1"; }

prompt_has() {
	case $PROMPT in *"$1"*) return 0 ;; esac
	return 1
}

quoted() {
	printf '%s\n' "$1" | sed 's/[\\"]/\\&/g; s/	/\\t/g' |
		awk '{ printf "%s%s", (NR > 1 ? "\\n" : "\""), $0 } END { printf "\"" }'
}

# Takes the content blocks, the stop reason and further fields.
respond() {
	printf '{"type":"message_end","message":{"role":"assistant","content":[%s],"stopReason":"%s",%s' "$1" "$2" "$3"
	printf '"provider":"stub","model":"%s","usage":{"input":60,"output":20,"cacheRead":40,' "$MODEL"
	printf '"cacheWrite":0,"cost":{"total":%s}}}}\n' "$COST"
}

say() { respond "{\"type\":\"text\",\"text\":$(quoted "$1")}" stop; }

returns() { say "$(printf '%s\n' '```json' "$1" '```')"; }

fail() { respond '' error "\"errorMessage\":$(quoted "$1"),"; }

tool() {
	calls=$((calls + 1))
	call="\"toolCallId\":\"call_$calls\",\"toolName\":\"$1\""
	failed=false
	[ $# -lt 3 ] || failed=true
	result="{\"content\":[{\"type\":\"text\",\"text\":$(quoted "${3:-ok}")}],\"details\":$2}"
	respond "{\"type\":\"toolCall\",\"id\":\"call_$calls\",\"name\":\"$1\",\"arguments\":$2}" toolUse
	emit "{\"type\":\"tool_execution_start\",$call,\"args\":$2}"
	emit "{\"type\":\"tool_execution_end\",$call,\"result\":$result,\"isError\":$failed}"
}

submit() { tool submit_result "$1"; }

settle() {
	emit '{"type":"agent_end","messages":[],"willRetry":false}'
	emit '{"type":"agent_settled","aborted":false}'
}

mkdir -p "$sessions"
emit "$(quoted "$PROMPT")" >>"$sessions/$SESSION.jsonl"
emit "{\"type\":\"session\",\"version\":3,\"id\":\"$SESSION\"}"
emit '{"type":"agent_start"}'
