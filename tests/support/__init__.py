"""Real servers, and a scripted site, for tests and benchmarks."""
