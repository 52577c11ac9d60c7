"""Putting the applet on new cards with the user's GlobalPlatformPro, and locking them."""
