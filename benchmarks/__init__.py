"""Benchmarks. Every workload is generated."""
