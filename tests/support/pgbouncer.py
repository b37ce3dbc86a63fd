"""A real PgBouncer in transaction mode, in front of a PostgreSQL server."""

import subprocess

from .servers import IS_ROOT, Server, find_program, free_port

# Round robin gives each transaction another session, as a busy pool does.
_CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
"""


class PgBouncer(Server):
    def __init__(self, postgresql, folder):
        port, config = free_port(), folder / "pgbouncer.ini"
        config.write_text(_CONFIG.format(server_port=postgresql.port, port=port))
        command = [find_program("pgbouncer"), *(["-u", "nobody"] if IS_ROOT else []), config]
        super().__init__(command, port, stderr=subprocess.DEVNULL)
        self._postgresql = postgresql

    def new_database(self, sessions=3):
        import psycopg

        url = self._postgresql.new_database().replace(self._postgresql.address, self.address)
        clients = [psycopg.connect(url) for _ in range(sessions)]
        for client in clients:
            client.execute("SELECT 1")
        for client in clients:
            client.commit()
            client.close()
        return url
