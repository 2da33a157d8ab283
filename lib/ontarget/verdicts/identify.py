"""Name the language of a piece of prose, or decline to."""

from ontarget.verdicts.detectors import Detector

_PRIOR = 5.0  # how much likelier an answer is to be in the wanted language than in any one other
_MARGIN = 3.0  # by how much a short text's language must lead the next
_SHORT = 40  # characters
_KIN = {"bs", "hr", "sr"}  # one language, as far as a sentence shows


def is_kin(first: str, second: str) -> bool:
    return first == second or {first, second} <= _KIN


def identify(text: str, detector: Detector, wanted: str | None = None) -> str | None:
    """The likeliest language. `wanted`, a bare tag, gets the benefit of the doubt."""
    guesses = detector.guesses(text)
    weights = {language: p for language, p in guesses.items() if not (wanted and is_kin(language, wanted))}
    if wanted and len(weights) < len(guesses):
        weights[wanted] = _PRIOR * sum(p for language, p in guesses.items() if language not in weights)
    if not weights:
        return None
    best, second, *_ = [*sorted(weights.values(), reverse=True), 0.0]
    if best < _MARGIN * second and len(" ".join(text.split())) < _SHORT:
        return None
    return max(weights, key=weights.__getitem__)
