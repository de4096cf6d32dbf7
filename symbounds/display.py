"""The base class of results that print as text in a terminal and are typeset in a notebook."""

from pkgutil import resolve_name


class Displayed:
    """Delegates `repr` to `symbounds.report`, which is a higher layer and is loaded on first use.

    A dataclass that inherits from this class needs `repr=False`.
    """

    def __repr__(self) -> str:
        return str(resolve_name("symbounds.report.output:text")(self))

    def _repr_markdown_(self) -> str:
        return str(resolve_name("symbounds.report.output:format_markdown")(self))
