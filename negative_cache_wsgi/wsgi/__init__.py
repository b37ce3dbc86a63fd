"""What is particular to WSGI: watching a response go by, and calling an app."""
