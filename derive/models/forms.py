"""Which likelihood a model has."""

from derive.declaration.model import Embedding, Model
from derive.models.exponential import FullExponential
from derive.models.likelihood import Likelihood


def likelihood_of(model: Model) -> Likelihood:
    if model.form is None:
        return FullExponential(model)
    if isinstance(model.form, Embedding):
        from derive.models.curved import Curved

        return Curved(model)
    from derive.models.any_density import AnyDensity

    return AnyDensity(model)
