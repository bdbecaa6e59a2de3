# The demo appends this to the world that it has learnt.
tasks:
  - id: refund
    prompt: Refund order B7.
    checks:
      - {kind: state, same_as: [{tool: refund_order, arguments: {order_id: B7}}]}
      - {kind: answer, contains: "99"}
