"""The database: SQLite or PostgreSQL, stated once in SQLAlchemy Core."""
