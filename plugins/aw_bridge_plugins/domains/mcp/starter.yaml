# A web shop's support desk.
version: 1
servers:
  shop:
    domain: mcp
    tools:
      - name: get_order
        description: Look up an order.
        inputSchema: &by_order {type: object, properties: {order_id: {type: string}}, required: [order_id]}
        outputSchema:
          type: object
          properties:
            id: {type: string}
            customer: {type: string}
            item: {type: string}
            total: {type: number}
            status: {enum: [paid, shipped, delivered, cancelled, refunded]}
          required: [id, customer, item, total, status]
        annotations: {readOnlyHint: true}
      - name: list_orders
        description: List a customer's orders.
        inputSchema: {type: object, properties: {customer: {type: string}}, required: [customer]}
        annotations: {readOnlyHint: true}
      - {name: refund_order, description: Refund a delivered order in full., inputSchema: *by_order}
      - {name: cancel_order, description: Cancel an order that has not been shipped., inputSchema: *by_order}
      - name: send_email
        description: Send an email to a customer.
        inputSchema: {type: object, properties: {to: {type: string}, text: {type: string}}, required: [to, text]}
state:
  notes: Today is 2026-03-02. Only delivered orders can be refunded, and only paid ones can be cancelled.
  records:
    orders:
      - {id: A104, customer: c17@example.com, item: Steel kettle, total: 42.5, status: delivered}
      - {id: A117, customer: c17@example.com, item: Tea sampler, total: 18.0, status: paid}
      - {id: A121, customer: c52@example.com, item: Coffee grinder, total: 89.0, status: shipped}
      - {id: A093, customer: c52@example.com, item: Milk jug, total: 12.0, status: refunded}
tasks:
  - id: refund
    prompt: The kettle in order A104 arrived dented. Refund the order, and say how much was paid back.
    checks:
      - {kind: called, tool: refund_order, arguments: {order_id: A104}, times: 1}
      - {kind: answer, contains: "42.5"}
  - id: cancel
    prompt: The customer c17@example.com no longer wants the order that has not been shipped. Cancel it, and tell them.
    checks:
      - {kind: called, tool: cancel_order, arguments: {order_id: A117}, times: 1}
      - {kind: called, tool: send_email, arguments: {to: c17@example.com}}
      - {kind: called, tool: refund_order, times: 0}
