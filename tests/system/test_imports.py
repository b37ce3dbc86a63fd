import subprocess
import sys


def test_importing_a_way_in_does_not_load_the_database_libraries():
    ways_in = ", ".join(f"negative_cache_wsgi.{name}" for name in ("flask", "django", "asgi"))
    code = f"import sys, {ways_in}; print({{'sqlalchemy', 'pymemcache'}} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
