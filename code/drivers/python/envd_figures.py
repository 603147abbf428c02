"""A matplotlib backend whose show() sends figures as results."""

from __future__ import annotations

import envd_display
from envd_graphics import show_figures
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg


class FigureManager(FigureManagerBase):  # type: ignore[misc]
    def show(self) -> None:
        envd_display.show(self.canvas.figure)


class FigureCanvas(FigureCanvasAgg):  # type: ignore[misc]
    manager_class = FigureManager


def show(*_: object, **__: object) -> None:
    show_figures()
