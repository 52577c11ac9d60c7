"""The cardhive command, which wires the other packages together.

Private to cardhive: any release may change these modules.
"""
