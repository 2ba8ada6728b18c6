"""From calls to findings: what reuse was lost, why, where, and what it costs."""

from cacheeval.diagnose.diagnoser import Diagnoser

__all__ = ["Diagnoser"]
