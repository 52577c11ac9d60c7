"""The CryptoHive paper's HOTP verification: the meter's calibration, and our baseline."""

from benchmarks.baseline.driver import Baseline, Server, Token, baseline_array

__all__ = ["Baseline", "Server", "Token", "baseline_array"]
