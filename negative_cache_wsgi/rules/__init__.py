"""Every decision. Nothing here does I/O or reads a clock; times are milliseconds since 1970."""
