import shutil
import subprocess

import pytest

HAS_TEX = bool(shutil.which("pdflatex"))
needs_tex = pytest.mark.skipif(not HAS_TEX, reason="pdflatex is not installed")


def compiled_log(path):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", path.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout
