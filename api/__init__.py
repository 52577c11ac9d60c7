"""The controller's HTTPS interface.

Private to cardhive: any release may change these modules.
"""
