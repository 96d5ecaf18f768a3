"""The works that reports cite. A report lists those that its text names."""

from derive.reports.document import Document, Heading, Paragraph, Sentence

TAKEUCHI, COX_SNELL, FIRTH = "Takeuchi (1997)", "Cox and Snell (1968)", "Firth (1993)"
KENNE_PAGUI = "Kenne Pagui, Salvan and Sartori (2017)"
WALLACE_FREEMAN, JEFFREYS, DOWTY = "Wallace and Freeman (1987)", "Jeffreys (1961)", "Dowty (2014)"
_WORKS = {
    COX_SNELL: "Cox, D. R. and Snell, E. J. (1968). A general definition of residuals. Journal of the Royal "
    "Statistical Society, Series B, 30, 248–275.",
    DOWTY: "Dowty, J. G. (2014). SMML estimators for exponential families with continuous sufficient statistics.",
    FIRTH: "Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika, 80, 27–38.",
    JEFFREYS: "Jeffreys, H. (1961). Theory of Probability, third edition.",
    KENNE_PAGUI: "Kenne Pagui, E. C., Salvan, A. and Sartori, N. (2017). Median bias reduction of maximum likelihood "
    "estimates. Biometrika, 104, 923–938.",
    TAKEUCHI: "Takeuchi, J. (1997). Characterization of the Bayes estimator and the MDL estimator for exponential "
    "families. IEEE Transactions on Information Theory, 43, 1165–1174.",
    WALLACE_FREEMAN: "Wallace, C. S. and Freeman, P. R. (1987). Estimation and inference by compact coding. Journal of "
    "the Royal Statistical Society, Series B, 49, 240–265.",
}


def bibliography(document: Document) -> Document:
    text = " ".join(
        part for block in document if isinstance(block, Sentence) for part in block.parts if isinstance(part, str)
    )
    cited = [Paragraph(entry) for citation, entry in _WORKS.items() if citation in text]
    return [Heading("References"), *cited] if cited else []
