"""The docs' code, as files to run. A block that is a file starts with its name in a comment."""

import re
import textwrap

from ..support.servers import ROOT

_FILE = re.compile(r"code-block:: python\n\n    # (\S+\.py)\n((?:    .*\n|\n)+)")


def write_recipes(folder, *names):
    files = dict(_FILE.findall((ROOT / "docs/publishing.rst").read_text()))
    for name in names:
        file = folder / name
        if file.parent != folder:
            file.parent.mkdir(exist_ok=True)
            (file.parent / "__init__.py").touch()
        file.write_text(textwrap.dedent(files[name]))
