"""The experiments. Each module has a `run(bench, report)`, and needs no other to run first."""
