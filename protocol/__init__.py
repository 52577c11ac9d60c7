"""Formats, codes and verifiers that every party shares. Nothing here does I/O.

Private to cardhive: any release may change these modules.
"""
