"""Notes on learning a network."""

from playout.notes.base import Note, Weak


class Chosen(Note):
    method: str

    def __str__(self) -> str:
        if self.method == "gradient":
            return "Policy gradient did better than policy search in a trial, and went on."
        return "Policy search was kept, as policy gradient did no better in a trial."


class Levelled(Note):
    early: bool

    is_prominent = True

    def __str__(self) -> str:
        how = "had stopped improving" if self.early else "used its budget, and was gaining little"
        return f"Learning {how}, though a better policy may exist."


class StillImproving(Weak):
    gain: float

    advice = "Learn for longer (--time or --episodes), or go on from this result (--policy)."

    def __str__(self) -> str:
        return (
            "Learning was still improving when its budget ran out: its later half gained "
            f"about {float(f'{self.gain:.2g}'):g}."
        )


class MayBeImproving(Weak):
    advice = "Learn for longer (--time or --episodes)."

    def __str__(self) -> str:
        return (
            "Learning used its budget, and its trials were too noisy to tell whether it was "
            "still improving."
        )


class ShortRunsMisled(Weak):
    steps: int

    advice = "Allow more runs (--episodes), or longer ones (--horizon)."

    def __str__(self) -> str:
        return (
            f"Candidates were judged on runs of {self.steps:,} steps, which proved too short to "
            "show the long run, where another may be better."
        )
