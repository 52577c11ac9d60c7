"""What every party's process needs from its host: files, databases, TLS, HTTP and logs.

Private to cardhive: any release may change these modules.
"""
