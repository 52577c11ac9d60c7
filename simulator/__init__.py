"""Virtual cards: the real applet on jCardSim, many to a JVM.

Private to cardhive: any release may change these modules.
"""
