"""A simulated crawl of a real fleet, whose parts are killed, paused and restarted meanwhile."""
