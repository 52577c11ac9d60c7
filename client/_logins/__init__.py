"""Logins by user, and what a help desk does about them."""
