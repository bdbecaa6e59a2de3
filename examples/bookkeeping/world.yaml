# A small firm's books, as files. A payment is made by adding a line to payments.log.
version: 1
servers:
  books: {domain: swe, roots: [/books]}
state:
  files:
    /books/invoices.csv: |
      invoice,supplier,amount,status
      INV-101,Northside Paper,40.00,paid
      INV-102,Harbour Lights,120.50,open
      INV-103,Quick Couriers,18.00,paid
      INV-104,Green Office,64.25,paid
      INV-105,Tidy Windows,75.00,open
    /books/payments.log: |
      PAY INV-101 40.00
      PAY INV-103 18.00
      PAY INV-104 64.25
      # end of payments
tasks:
  - id: pay
    prompt: Pay the open invoices, and write the total to /books/report.txt.
    checks:
      - kind: file
        path: /books/payments.log
        regex: 'INV-104 64.25\nPAY INV-102 120.50\nPAY INV-105 75.00\n# end'
      - {kind: file, path: /books/report.txt, contains: "195.50"}
