"""Share out ``max_time``, which counts from the start of a fit."""

from typing import NamedTuple

from margrave._jit.decorators import working_time

_CALIBRATING = 0.1  # of max_time
_PATIENT = 10.0  # seconds
_TOO_LATE = 1.0  # seconds past max_time, after which the guessed temperature must do


class Budget(NamedTuple):
    seconds: float
    began: float

    def for_solver(self, will_calibrate: bool) -> float:
        """Packing the data cannot be cut short, so the solver gets a quarter at least."""
        end = self.began + self.seconds * (1 - _CALIBRATING * will_calibrate)
        return max(end - working_time(), self.seconds / 4)

    def for_calibration(self) -> float:
        """With no limit too, it gets no longer than training took, or than a few seconds."""
        spent = working_time() - self.began
        if spent > self.seconds + _TOO_LATE:
            return 0.0
        return min(max(self.seconds - spent, self.seconds * _CALIBRATING), max(spent, _PATIENT))
