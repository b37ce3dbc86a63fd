"""A request as plain values: its page, route, crawler and variant."""
