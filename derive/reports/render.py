"""A document in each of its forms."""

from derive.reports import as_latex, as_sympy, as_text
from derive.reports.document import Document
from derive.reports.finishing import Style, finished


def rendered(document: Document, form: str, style: Style | None = None) -> str:
    """As "text", "latex", "markdown" or "sympy"; as one "display" of LaTeX; or for the prompt of "python"."""
    style = style or Style()
    if form == "python":
        return as_text.render(finished(document, style, "python"), python=True)
    if form == "sympy":
        return as_sympy.script(finished(document, style, "script"))
    renderers = {
        "text": as_text.render,
        "latex": as_latex.render,
        "markdown": as_latex.render_markdown,
        "display": as_latex.render_display,
    }
    return renderers[form](finished(document, style))
