"""The console, and the routes that it shares with the operator's API."""
