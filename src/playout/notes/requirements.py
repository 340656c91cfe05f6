"""Notes on requirements."""

from collections.abc import Sequence

from playout.notes.base import Note, Weak
from playout.notes.numbers import counted, two_digits


class RequirementsMet(Note):
    requirements: Sequence[str]

    is_prominent = is_root = True

    def __str__(self) -> str:
        wanted = " and ".join(self.requirements)
        return f"It meets {wanted} on episodes that had no part in choosing it."


class RequirementNotMet(Weak):
    requirement: str
    found: float | None
    is_broken: bool
    """Whether the data show that it is broken. Otherwise they cannot tell."""

    is_root = True

    @property
    def advice(self) -> str:
        if self.is_broken:
            return "Loosen the requirement (--require), or allow more choices."
        return "Get more episodes, or loosen the requirement (--require)."

    def __str__(self) -> str:
        said = f"Nothing that was tried {'meets' if self.is_broken else 'is shown to meet'}"
        nearest = "" if self.found is None else f", with {self.found:.4g}"
        return f"{said} {self.requirement}. This policy comes nearest{nearest}."


class NearTheLimit(Note):
    settings: int
    could_gain: float

    is_prominent = True

    def __str__(self) -> str:
        return (
            f"For {counted(self.settings, 'setting')} that would gain up to "
            f"{two_digits(self.could_gain)}, the data cannot tell whether the limits are kept."
        )
