"""Makes results of what plotting and image libraries would show in a window or a browser."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import warnings
import weakref
from types import SimpleNamespace
from typing import Any

import envd_display
from envd_driver import ours

BACKEND = "module://envd_figures"
# A loop that writes a data set should not fill the answer.
MAX_SAVED_IMAGES = 20
LARGEST_PREVIEW = (1280, 1280)
# e2b-charts makes several objects of each point.
MAX_CHART_POINTS = 100_000

saved_images = 0
seen_figures: weakref.WeakSet[Any] = weakref.WeakSet()
figure_images: list[Any] | None = None  # what PIL is given during a savefig
# What savefig wrote, by figure. An entry is dropped if its figure is shown before the cell ends.
saved_figures: list[tuple[Any, dict[str, Any]]] = []


def chart_of(figure: Any) -> Any:
    """None unless the image has e2b-charts, and that can read the figure."""
    try:
        points = sum(len(line.get_xydata()) for axes in figure.axes for line in axes.lines)
        points += sum(len(each.get_offsets()) for axes in figure.axes for each in axes.collections)
        if points > MAX_CHART_POINTS:
            return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return __import__("e2b_charts").chart_figure_to_dict(figure) or None
    except Exception:
        return None


def has_changed(figure: Any) -> bool:
    """Whether it has changed since this cell last showed or saved it."""
    return figure not in seen_figures or bool(figure.stale)


def mark_seen(figure: Any) -> None:
    seen_figures.add(figure)
    figure.stale = False


def withdraw_saved(figure: Any) -> bool:
    """Drops what savefig wrote, if the figure still looks like that."""
    found = [index for index, (saved, _) in enumerate(saved_figures) if saved is figure]
    return bool(found and not has_changed(figure) and saved_figures.pop(found[-1]))


def figure_formats(figure: Any) -> dict[str, Any]:
    withdraw_saved(figure)
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    formats = {"image/png": image.getvalue(), "e2b/chart": chart_of(figure)}
    mark_seen(figure)
    return formats


def show_figures() -> None:
    """Publishes the saved figures and the open ones, and closes the open ones."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()] if pyplot else []
    figures = [figure for figure in figures if withdraw_saved(figure) or has_changed(figure)]
    while saved_figures:
        envd_display.publish(saved_figures.pop(0)[1])
    try:
        for figure in figures:
            if len(figure.get_children()) > 1:  # more than its background
                envd_display.show(figure)
    finally:
        if pyplot:
            pyplot.close("all")


def finish_cell() -> None:
    global saved_images
    try:
        show_figures()
    except Exception as error:
        ours("errors").report(error)
    saved_images = 0
    seen_figures.clear()


def choose_backend(matplotlib: Any) -> None:
    # Not through MPLBACKEND itself, which child processes would inherit and could not load.
    if "MPLBACKEND" not in os.environ:
        matplotlib.rcParams["backend"] = BACKEND


def return_to_backend() -> None:
    """For %matplotlib."""
    if "matplotlib" in sys.modules or "MPLBACKEND" in os.environ:
        __import__("matplotlib").use(BACKEND)


def note_saved_figures(module: Any) -> None:
    savefig = module.Figure.savefig

    @functools.wraps(savefig)
    def save_and_note(figure: Any, *arguments: Any, **options: Any) -> None:
        global figure_images
        had_changed = has_changed(figure)
        images: list[Any] = []
        figure_images = images
        try:
            savefig(figure, *arguments, **options)
        finally:
            figure_images = None
        if images and had_changed:
            bundle = {"text/plain": repr(figure), "image/png": images[-1]._repr_png_()}
            saved_figures.append((figure, {**bundle, "e2b/chart": chart_of(figure)}))
        if images or not had_changed:
            mark_seen(figure)

    module.Figure.savefig = save_and_note


def show_saved_images(module: Any) -> None:
    """E2B's interpreter shows an image that is saved to a path, and matplotlib saves by PIL."""
    save = module.Image.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        global saved_images
        save(image, fp, *arguments, **options)
        if not isinstance(fp, (str, os.PathLike)) or saved_images >= MAX_SAVED_IMAGES:
            return
        saved_images += 1
        if figure_images is not None:
            figure_images.append(image.copy())
            return
        with contextlib.suppress(ValueError):  # for a mode that cannot be scaled
            preview = image.copy()
            preview.thumbnail(LARGEST_PREVIEW)
            envd_display.show(preview)

    module.Image.save = save_and_show


def add_image_viewer(image_show: Any) -> None:
    class Viewer(image_show.Viewer):  # type: ignore[misc]
        def show(self, image: Any, **_: object) -> bool:
            envd_display.show(image)
            return True

    image_show.register(Viewer, 0)


def adapt_plotly(module: Any) -> None:
    # Plotly checks for IPython and nbformat, but needs neither to make a figure's formats.
    module.ipython_display = envd_display
    module.nbformat = module.nbformat or SimpleNamespace(__version__="5")
    if "PLOTLY_RENDERER" not in os.environ:
        module.renderers.default = "plotly_mimetype+colab"  # colab gives a whole HTML page


def adapt_altair(altair: Any) -> None:
    altair.TopLevelMixin.show = lambda chart, *_, **__: envd_display.show(chart)


def add_browser(webbrowser: Any) -> None:
    """Bokeh and others write a page to a file, and ask a browser to open it."""

    class Browser(webbrowser.BaseBrowser):  # type: ignore[misc]
        def open(self, url: str, *_: object, **__: object) -> bool:
            from urllib.parse import unquote

            path = unquote(url[len("file://") :]) if url.startswith("file://") else url
            if not path.endswith((".html", ".htm")) or not os.path.isfile(path):
                return False
            with open(path, encoding="utf-8", errors="replace") as page:
                envd_display.publish({"text/plain": path, "text/html": page.read()})
            return True

    # With no browser known yet, `register` would look for the machine's own.
    webbrowser._tryorder = []
    webbrowser.register("envd", None, Browser())
