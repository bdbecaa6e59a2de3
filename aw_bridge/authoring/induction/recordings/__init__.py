"""What recorded calls show: their replies, the tables behind them, and the state before and after each call."""
