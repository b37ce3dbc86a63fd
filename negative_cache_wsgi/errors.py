"""The errors that callers can catch."""


class SettingsError(ValueError):
    """A setting is unknown or has a bad value."""


class SitemapError(Exception):
    """A sitemap could not be read."""


class StoreError(Exception):
    """memcached or the database could not do what was asked."""


class ReplayError(ValueError):
    """A log could not be read, or the options make no window."""
