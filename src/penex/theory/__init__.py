"""The paper's theoretical claims, each put to a small experiment."""

from penex.theory.study import run

__all__ = ["run"]
