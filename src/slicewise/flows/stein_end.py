"""What Stein's identities, E score = 0 and E (x − mean) score = −1, say about the end of SVGD."""

import math
from collections.abc import Callable

import numpy as np

from slicewise._core.types import Floats

# Particles have not arrived if an identity is off by this much, plus so many standard errors.
MISFIT, STANDARD_ERRORS = 0.25, 4
# A score that drives the particles apart is asked again with their spread times these.
WIDER = (1e2, 1e4, 1e6)


def misfit(x: Floats, scores: Floats) -> int | None:
    """Return a column that breaks an identity, if one does."""
    centred = x - x.mean(axis=0)
    excess = np.zeros(x.shape[1])
    for terms in scores * centred.std(axis=0), scores * centred + 1:
        allowed = MISFIT + STANDARD_ERRORS * terms.std(axis=0) / math.sqrt(len(x))
        np.maximum(excess, np.abs(terms.mean(axis=0)) / allowed, out=excess)
    return int(excess.argmax()) if excess.max() > 1 else None


def repels(score: Callable[[Floats], Floats], x: Floats, scores: Floats) -> bool:
    """Whether the score drives the particles apart, and would at any spread. A density falls."""
    middle = x.mean(axis=0)
    centred = x - middle

    def outwards(factor: float, slopes: Floats) -> bool:
        return bool(factor * np.einsum("nd,nd->", centred, slopes) > MISFIT * len(x))

    with np.errstate(all="ignore"):
        return outwards(1, scores) and all(
            outwards(factor, score(middle + factor * centred)) for factor in WIDER
        )
