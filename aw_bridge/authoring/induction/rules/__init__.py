"""Searching a small grammar for the Python code that agrees with a tool's recorded calls.

Start at `function`, which goes through the steps. The modules fall into five groups:

- What a rule is made of: `terms`, `vocabulary`, `searches`, `intervals`, `dates` and `loops`.
- What a call replies: `cases` and `explain`, which asks `objects`, `lists`, `numbers`, `texts` and `made_up`. Lists
  use `queries`, `filters` and `arrangements`, and texts use `line_search` and `pieces`.
- What a call writes: `effects`, with `findings`, `row_changes`, `new_rows` and `doubts`.
- When a rule applies: `conditions`, `invariants`, `separations`, `guards`, `exclusions` and `branches`.
- The source of the function: `body`, `definition`, `source` and `wrapping`.
"""
