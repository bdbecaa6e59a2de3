# The cache of a web shop.
version: 1
servers:
  cache: {domain: redis}
state:
  notes: Redis 7, with one database.
  records:
    strings: {"stock:kettle": "4", "stock:grinder": "0", "banner": "Spring sale"}
tasks:
  - id: stock
    prompt: How many kettles does the cache say are in stock?
    checks:
      - {kind: answer, contains: "4"}
