# A shop for garden seeds, open on its front page.
version: 1
servers:
  browser:
    domain: web
    screen: |
      ### Page
      - Page URL: https://seeds.example/
      - Page Title: Hedgerow Seeds
      ### Snapshot
      ```yaml
      - heading "Hedgerow Seeds" [level=1] [ref=e1]
      - searchbox "Search seeds" [ref=e2]
      - link "Tomatoes" [ref=e3]:
        - /url: /tomatoes
      - link "Herbs" [ref=e4]:
        - /url: /herbs
      - link "Delivery" [ref=e5]:
        - /url: /delivery
      - link "Basket (0)" [ref=e6]:
        - /url: /basket
      ```
state:
  notes: Today is 2026-03-02. Each product has a button that adds it to the basket. No login is needed.
  records:
    pages:
      - url: https://seeds.example/tomatoes
        title: Tomatoes
        text: Black Cherry costs 3.40 EUR. San Marzano costs 2.75 EUR. Green Zebra costs 1.95 EUR and is sold out.
      - url: https://seeds.example/herbs
        title: Herbs
        text: Basil costs 1.80 EUR. Dill costs 1.60 EUR.
      - url: https://seeds.example/delivery
        title: Delivery
        text: Delivery costs 3.90 EUR, and is free from 25 EUR. It takes two to four working days.
tasks:
  - id: cheapest-tomato
    prompt: On seeds.example, which tomato that is in stock is the cheapest, and what does it cost?
    checks:
      - {kind: answer, contains: San Marzano}
      - {kind: answer, contains: "2.75"}
  - id: free-delivery
    prompt: From which order value does seeds.example deliver for free?
    checks:
      - {kind: answer, contains: "25"}
