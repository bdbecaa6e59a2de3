version: 1
made_by: "aw-bridge"
servers:
  search:
    domain: search
    options:
      corpus: "search.corpus.db"
      pages: exact  # `model` has the world model word the facts, and `exact` needs no model
tasks: "search.tasks.jsonl"
