#!/bin/sh
# This shows an event from curl waking an agent: a deploy starts, and no health check passes. Then it kills the
# bridge inside the window of a second deploy, and the agent hears "inconclusive".
#
# It needs no model, since it plays the agent's part: it calls the tools, and runs the hook that Claude Code runs
# at the end of a turn. It uses a bridge of its own, and leaves nothing behind. BIN may name a directory that has
# the two commands; otherwise they are built.
set -eu

work=$(mktemp -d)
bridge='' agent=''
trap 'kill $agent $bridge 2>/dev/null || true; wait; rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
if [ -z "${BIN:-}" ]; then
	BIN=$work/bin
	(cd "$(dirname "$0")/../.." && go build -o "$BIN/" ./cmd/...)
fi
unset MCPBRIDGE_TOKEN
export MCPBRIDGE_DATA="$work/data"

# start_bridge ADDRESS returns once the bridge listens.
start_bridge() {
	: >"$work/log"
	"$BIN/bridge-server" --listen "$1" >>"$work/log" 2>&1 &
	bridge=$!
	until url=$(grep -o 'listening on http://[0-9.:]*' "$work/log"); do
		kill -0 "$bridge" || { cat "$work/log"; exit 1; }
		sleep 0.1
	done
	url=${url#listening on }
}

# send METHOD EVENT JSON is all that a CI job needs.
send() {
	curl -fsS --noproxy '*' -o /dev/null -X "$1" "$url/api/events/$2" -d "$3" \
		-H "Authorization: Bearer $(cat "$MCPBRIDGE_DATA/token")" -H 'Content-Type: application/json'
}

# request METHOD PARAMS is a request of the agent. It fails if the answer is an error.
request() {
	printf '{"jsonrpc":"2.0","id":1,"method":"%s","params":%s}\n' "$1" "$2" >&3
	while read -r answer <&4; do
		case $answer in
		*'"isError":true'* | *'"error":'*) break ;;
		*'"result":'*) return ;;
		esac
	done
	echo "$1 has failed: $answer" >&2
	exit 1
}

# end_turn waits for a wake, and prints what the model would be sent.
end_turn() {
	echo '{"hook_event_name":"Stop","session_id":"chat"}' | "$BIN/bridge-client" wake-hook 2>&1 || [ $? = 2 ]
}

start_bridge 127.0.0.1:0
send PUT ci.deploy.started '{}'
send PUT ci.health.ok '{}'

echo '== The agent asks to be woken if a deploy has no health check within 3 seconds, and ends its turn.'
mkfifo "$work/in" "$work/out"
"$BIN/bridge-client" stdio --wake --bridge "$url" <"$work/in" >"$work/out" 2>"$work/agent.log" &
agent=$!
exec 3>"$work/in" 4<"$work/out"
request initialize '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"example","version":"1"}}'
echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&3
request tools/call '{"name":"bridge_create_pattern","arguments":{"name":"unhealthy","lateness":"500ms","clockError":"100ms",'\
'"patience":"3s","notFollowedBy":{"first":"ci.deploy.started","then":"ci.health.ok","within":"3s"}}}'
# In a real agent, the hook adds the last argument.
request tools/call '{"name":"bridge_wake_me","arguments":{"name":"bridge.pattern","repeat":true,"mcpbridge_conversation":"chat"}}'

printf '\n== curl sends ci.deploy.started, and no check passes. The agent is woken with this:\n\n'
send POST ci.deploy.started '{"version":"v1"}'
end_turn

printf '\n== Another deploy starts, and the bridge is killed inside the window. Once it is back, the agent gets this:\n\n'
send POST ci.deploy.started '{"version":"v2"}'
kill -9 "$bridge"
wait "$bridge" 2>/dev/null || true
start_bridge "${url#http://}"
end_turn
