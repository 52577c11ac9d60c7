"""Benchmarks. They run from a checkout, and are no part of the wheel."""
