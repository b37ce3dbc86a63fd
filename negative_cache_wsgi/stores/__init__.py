"""Where entries live: memcached, or the database."""
