"""Examples and hints that the built-in domains give to small world models. The full prompt uses none of them."""
