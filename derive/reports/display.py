"""A result that shows itself. The renderers load on first use."""

from derive.public_calls import public
from derive.reports.document import Document


class Displayed:
    """Shows as mathematics in a notebook and in `print`, and in sympy's syntax at the prompt."""

    def document(self) -> Document:
        raise NotImplementedError

    @public
    def _rendered(self, form: str) -> str:
        from derive.reports.render import rendered

        return rendered(self.document(), form, getattr(self, "style", None))

    def __repr__(self) -> str:
        return self._rendered("python")

    def __str__(self) -> str:
        return self._rendered("text")

    def latex(self) -> str:
        """A fragment that needs the amsmath and longtable packages."""
        return self._rendered("latex")

    def _repr_latex_(self) -> str | None:
        return self._rendered("display")

    def _repr_markdown_(self) -> str:
        return self._rendered("markdown")
