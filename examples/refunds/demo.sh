#!/bin/sh
# Learns a simulated shop from traces of the real one, swaps it in, runs the agent on it, and shows what was recorded.
# Then it finds the fault that makes a second agent pay twice, replays that with no model, and then
# confirms it on the real server.
# It needs `aw-bridge` and that environment's `python` on the PATH, and writes only to the folder that it is given.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1" && rm -f world.yaml world.shop.* real.db real.db-* mcp.sim.json repros/refund-lost_reply-*
cp "$example"/*agent.py "$example/shop_server.py" "$example/make_traces.py" "$example/mcp.json" "$example/task.yaml" .
export AW_BRIDGE_STORE=episodes.db FASTMCP_CHECK_FOR_UPDATES=off LANGSMITH_TRACING=false

show() { printf '\n$ %s\n' "$*" >&2 && "$@"; }

show aw-bridge model check
printf '\n$ python make_traces.py > traces.jsonl\n' >&2 && python make_traces.py >traces.jsonl
# The traces have a store of their own, so that a second demo does not learn from the first one's real episode.
show aw-bridge import traces.jsonl --server shop --store real.db
show aw-bridge clone mcp.json -o world.yaml --from-episodes --store real.db
show cat world.shop.py
printf '\n$ cat task.yaml >> world.yaml\n' >&2 && cat task.yaml >>world.yaml
episode=demo-$(date +%Y%m%d-%H%M%S)
show aw-bridge swap mcp.json -o mcp.sim.json --task refund --episode "$episode"
answer=$(show python agent.py mcp.sim.json B7)
printf '%s\n' "$answer"
# Exit code 1 is an episode that did not pass, which is a result too.
aw-bridge episodes finish "$episode" --answer "$answer" >/dev/null || [ $? -eq 1 ]
show aw-bridge episodes show "$episode"

retrying="python retry_agent.py B7"
show aw-bridge stress world.yaml --faults lost_reply --jobs 2 --seed 1 -- $retrying || [ $? -eq 1 ]
repro=repros/refund-lost_reply-refund_order.replay.json
show aw-bridge replay $repro -- $retrying || [ $? -eq 1 ]
show aw-bridge replay $repro --real -- $retrying || [ $? -eq 1 ]
