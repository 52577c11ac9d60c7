"""Other servers that verify codes. Each is started afresh, on loopback."""
