version: 1
model:                              # optional; flags and the environment override it
  name: Qwen/Qwen-AgentWorld-35B-A3B
  base_url: http://127.0.0.1:8000/v1
servers:
  shop:
    domain: mcp
    tools:                          # or the path of a tools/list result
      - name: refund_order
        description: Pay back a delivered order.
        inputSchema: {type: object, properties: {id: {type: string}}, required: [id]}
    examples:
      - {tool: refund_order, arguments: {id: A1}, observation: Refunded 12.00 for A1.}
state:
  notes: Today is 2026-03-02. Only delivered orders can be refunded.
  files: {/app/main.py: "print('hi')\n"}
  records: {orders: [{id: B7, status: delivered, total: 99.0}]}
instructions: List endpoints return at most 20 items.
faults:
  - {kind: lost_reply, tool: refund_order, on_call: 1}
  - {kind: rate_limit, probability: 0.1}
tasks:
  - id: refund
    prompt: Refund order B7.
    checks:
      - {kind: called, tool: refund_order, times: 1}
      - {kind: answer, contains: "99"}
