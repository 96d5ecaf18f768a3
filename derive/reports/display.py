"""A result that shows itself. The renderers load on first use."""

from derive.limits import python_limits
from derive.reports.document import Document


class Displayed:
    """Shows as tidy text in a terminal and as mathematics in a notebook."""

    def document(self) -> Document:
        raise NotImplementedError

    @python_limits()
    def __repr__(self) -> str:
        from derive.reports.as_text import render

        return render(self.document())

    @python_limits()
    def latex(self) -> str:
        """A fragment that needs the amsmath and longtable packages."""
        from derive.reports.as_latex import render

        return render(self.document())

    @python_limits()
    def _repr_latex_(self) -> str | None:
        from derive.reports.as_latex import render_display

        return render_display(self.document())

    @python_limits()
    def _repr_markdown_(self) -> str:
        from derive.reports.as_latex import render_markdown

        return render_markdown(self.document())
