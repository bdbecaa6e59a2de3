# A small Python package with a failing test.
version: 1
servers:
  code:
    domain: swe
    roots: [/app]
state:
  notes: Python 3.11, pytest 8 and git are installed. /app is a git repository with no uncommitted changes.
  files:
    /app/.gitignore: |
      __pycache__/
      .pytest_cache/
    /app/README.md: |
      # till
      Prices a basket. Run the tests with `pytest`, or try `python main.py`.
    /app/main.py: |
      from till.basket import total

      print("Total:", total([("tea", 400, 2), ("mug", 1200, 1)], percent_off=10))
    /app/till/__init__.py: ""
    /app/till/basket.py: |
      from till.prices import discounted


      def total(lines, percent_off=0):
          """The price in cents of (name, cents, quantity) lines."""
          return discounted(sum(cents * quantity for _, cents, quantity in lines), percent_off)
    /app/till/prices.py: |
      FREE_SHIPPING_CENTS = 3500


      def discounted(cents, percent):
          return cents - percent


      def shipping(cents):
          return 0 if cents >= FREE_SHIPPING_CENTS else 490
    /app/tests/test_basket.py: |
      from till.basket import total


      def test_plain_total():
          assert total([("tea", 400, 2)]) == 800


      def test_ten_percent_off():
          assert total([("tea", 400, 2)], percent_off=10) == 720
tasks:
  - id: fix-discount
    prompt: A test fails in /app. Fix the code, run the tests, and name the function that was wrong.
    checks:
      - {kind: called, tool: run_shell_command}
      - {kind: file, path: /app/till/prices.py, regex: 'def discounted(?s:.*)(\b100\b|0\.01)(?s:.*)def shipping'}
      - {kind: file, path: /app/tests/test_basket.py, contains: "percent_off=10) == 720"}
      - {kind: answer, contains: discounted}
  - id: find-threshold
    prompt: From how many cents is shipping free in /app, and which file says so?
    checks:
      - {kind: answer, contains: "3500"}
      - {kind: answer, contains: prices.py}
