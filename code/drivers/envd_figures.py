"""A matplotlib backend whose show() sends the open figures as results."""

from envd_display import show_figures
from matplotlib.backend_bases import FigureManagerBase as FigureManager  # noqa: F401
from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas  # noqa: F401


def show(*_: object, **__: object) -> None:
    show_figures()
