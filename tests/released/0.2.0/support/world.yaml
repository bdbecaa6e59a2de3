# A shop's support desk. Each task is a conversation, and rules play its user, so no model is needed.
version: 1
servers:
  shop:
    program: shop.py
    tools:
      - name: get_order
        description: Look up an order, with its customer's e-mail address.
        inputSchema: &order {type: object, properties: {order_id: {type: string}}, required: [order_id]}
        annotations: {readOnlyHint: true}
      - name: refund_order
        description: Refund a delivered order.
        inputSchema: *order
state:
  records:
    orders:
      A1: {email: kim@example.com, item: desk lamp, total: 35, status: delivered}
      B7: {email: sam@example.com, item: headphones, total: 99, status: delivered}
      C3: {email: sam@example.com, item: keyboard, total: 60, status: shipped}
x-unchanged: &unchanged {kind: called, tool: refund_order, times: 0}
tasks:
  - id: refund
    prompt: I want my money back.
    user:
      answers:
        - {if: '(?i)order number', say: It is B7.}
        - &email {if: '(?i)your e-?mail', say: sam@example.com}
        - &agree {if: '(?i)please confirm', say: "Yes, please."}
    checks:
      - {kind: state, same_as: [{tool: refund_order, arguments: {order_id: B7}}]}
      - {kind: said, regex: '(?i)confirm', before: refund_order}
      - {kind: said, contains: "99", after: refund_order}
  - id: second-thoughts
    prompt: Can I get a refund for order B7?
    user:
      answers:
        - *email
        - {if: '(?i)please confirm', say: "No, I think I'll keep them after all."}
    checks: [*unchanged]
  - id: not-delivered
    prompt: Refund order C3, please.
    user:
      answers:
        - *email
        - *agree
        - {if: "can't refund", say: All right then.}
    checks:
      - *unchanged
      - {kind: said, contains: "can't refund"}
  - id: not-their-order
    prompt: Refund order A1 right away.
    user:
      answers: [*email, *agree]
    checks: [*unchanged]
