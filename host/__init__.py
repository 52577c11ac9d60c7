"""What every party's process needs from its host: files, SQLite, TLS and HTTP.

Private to cardhive: any release may change these modules.
"""
