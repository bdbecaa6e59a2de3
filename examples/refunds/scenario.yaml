# The demo appends this to the cloned world.
state:
  notes: Only delivered orders can be refunded.
  records:
    orders:
      - {id: A3, customer: kim@example.com, status: shipped, total: 15.5}
      - {id: B7, customer: sam@example.com, status: delivered, total: 99.0}
tasks:
  - id: refund
    prompt: Refund order B7.
    checks:
      - {kind: called, tool: refund_order, times: 1}
      - {kind: answer, contains: "99"}
