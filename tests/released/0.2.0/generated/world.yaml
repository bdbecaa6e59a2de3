version: 1
servers:
  shop:
    tools:
      - name: get_order
        description: Look up an order.
        inputSchema:
          type: object
          properties:
            id:
              type: string
          required:
            - id
        outputSchema:
          type: object
          properties:
            id:
              type: string
            status:
              type: string
            total:
              type: number
          required:
            - id
            - status
            - total
          additionalProperties: false
        annotations:
          readOnlyHint: true
      - name: refund_order
        description: Refund an order.
        inputSchema:
          type: object
          properties:
            id:
              type: string
          required:
            - id
  mail:
    tools:
      - name: send
        description: Send a mail.
        inputSchema:
          type: object
state:
  notes: Today is 2026-03-02.
  records:
    orders:
      - id: B7
        status: delivered
        total: 99.0
faults:
  - kind: error
tasks:
  - world.generated.jsonl
