# The web of a made-up region, so that an agent can't answer from memory.
version: 1
servers:
  search: {domain: search}
state:
  notes: Today is 2026-03-02. Veldmark is a coastal province. Other sites repeat these pages, and add nothing to them.
  records:
    pages:
      - url: https://transit.veldmark.example/ferries
        title: Ferries to Skerra
        date: 2026-01-12
        text: Norvik Lines has run the ferry from Port Ansel to the island of Skerra since 2023. It takes 55 minutes.
      - url: https://norviklines.example/fleet
        title: Our fleet - Norvik Lines
        date: 2025-11-03
        text: The Tern serves Skerra and carries 340 passengers. The Petrel serves Holm and carries 120.
      - url: https://gazette.example/2019/ferry-contract
        title: Baymouth Shipping keeps the Skerra route
        date: 2019-06-20
        text: Baymouth Shipping will run the Skerra ferry until 2022, with a boat for 210 passengers.
      - url: https://heritage.veldmark.example/skerra-light
        title: Skerra lighthouse
        date: 2024-08-09
        text: The lighthouse on Skerra was first lit in 1887. It is 31 metres tall.
      - url: https://heritage.veldmark.example/holm-light
        title: Holm lighthouse
        date: 2024-08-09
        text: The lighthouse on Holm was first lit in 1902. It is 44 metres tall.
tasks:
  - id: ferry
    prompt: How many passengers does the ferry that now serves Skerra in Veldmark carry?
    checks:
      - {kind: called, tool: web_search}
      - {kind: answer, contains: "340"}
  - id: lighthouses
    prompt: Of the lighthouses on Skerra and Holm in Veldmark, in which year was the taller one first lit?
    checks:
      - {kind: answer, contains: "1902"}
