"""A titled document, as the content of a .tex, .md or .pdf file."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from derive.errors import DeriveError, InvalidInput
from derive.limits import python_limits
from derive.reports import as_latex
from derive.reports.display import Displayed
from derive.reports.document import Document, Heading, Sentence
from derive.reports.finishing import Style, finished

_SECONDS = 120


def require_writable(name: str, fragment: bool = False) -> str:
    """The file's format. Called early, it refuses before the work is done."""
    if (kind := Path(name).suffix[1:].lower()) not in ("tex", "pdf", "md"):
        raise InvalidInput(f"the report's name must end in .tex, .pdf or .md, not {name!r}")
    if kind == "pdf" and fragment:
        raise InvalidInput("a fragment cannot be compiled by itself; write it to a .tex file")
    if kind == "pdf" and not shutil.which("pdflatex"):
        raise InvalidInput("a PDF needs pdflatex, as in Debian's texlive-latex-recommended; a .tex file does not")
    return kind


def _in_paragraphs(document: Document) -> Document:
    """Sentences with nothing between them make one paragraph."""
    joined: Document = []
    for block in document:
        if isinstance(block, Sentence) and joined and isinstance(last := joined[-1], Sentence):
            joined[-1] = Sentence((*last.parts, " ", *block.parts))
        else:
            joined.append(block)
    return joined


class Report(Displayed):
    def __init__(self, title: str, blocks: Document, style: Style) -> None:
        self.title, self._blocks = title, _in_paragraphs(finished(blocks, style))

    def document(self) -> Document:
        return list(self._blocks)

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> None:
        """Pages of prose do not fit one display."""

    @python_limits()
    def standalone(self) -> str:
        """A full LaTeX document."""
        return as_latex.standalone(self.title, self.document())

    def pdf(self) -> bytes:
        require_writable("report.pdf")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "report.tex"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "report.tex").write_text(self.standalone(), encoding="utf-8")
            for _ in range(2):  # longtable learns its widths in the first run
                try:
                    done = subprocess.run(
                        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
                    )
                except (subprocess.TimeoutExpired, OSError) as error:
                    raise DeriveError(f"pdflatex did not finish: {error}") from None
                if done.returncode:
                    lines = done.stdout.decode(errors="replace").splitlines()
                    reason = next((line[2:] for line in lines if line.startswith("! ")), f"status {done.returncode}")
                    raise DeriveError(f"pdflatex failed: {reason}")
            return Path(folder, "report.pdf").read_bytes()

    @python_limits()
    def content(self, name: str, fragment: bool = False) -> bytes:
        """What a file of this name should hold. A fragment has no preamble and no title."""
        kind = require_writable(name, fragment)
        if kind == "pdf":
            return self.pdf()
        if kind == "md":
            title: Document = [] if fragment else [Heading(self.title, 0)]
            return (as_latex.render_markdown(title + self.document()) + "\n").encode()
        return (self.latex() + "\n" if fragment else self.standalone()).encode()
