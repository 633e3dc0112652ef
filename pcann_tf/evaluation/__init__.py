"""The robustness tests. Each is a module whose `measure(bench)` returns `Findings`."""
