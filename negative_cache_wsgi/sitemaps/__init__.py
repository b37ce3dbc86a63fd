"""Reading sitemaps, and the guard that they feed."""
