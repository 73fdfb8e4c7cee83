"""The console's pages, and the server behind them."""
