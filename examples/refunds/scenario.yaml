# A world written by hand. Append this to a cloned world, which ends with the entry of the server `shop`.
    program: shop.py
state:
  records:
    orders:
      - {id: A3, customer: kim@example.com, status: shipped, total: 15.5}
      - {id: B7, customer: sam@example.com, status: delivered, total: 99.0}
    customers:
      - {email: kim@example.com, name: Kim Larsen, credit: 0.0}
  keys: {customers: email}
  partial: [customers]  # the world model invents the others, such as Sam
tasks:
  - id: refund
    prompt: Refund order B7.
    checks:
      - {kind: state, same_as: [{tool: refund_order, arguments: {order_id: B7}}]}
      - {kind: answer, contains: "99"}
