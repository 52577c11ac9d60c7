"""The untrusted middle: it schedules cards and stores what they seal.

Private to cardhive: any release may change these modules.
"""
