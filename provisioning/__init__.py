"""The ceremony that makes a hive out of blank cards.

Private to cardhive: any release may change these modules.
"""
