"""Data frames, figures and images, with IPython loaded and with none installed."""

import base64

import pytest

from support.code import Context, image_with


@pytest.fixture(scope="module", params=["bare", "IPython"])
def rich(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with image_with("data-science", home, ipython=request.param == "IPython") as client:
        context = Context.create(client, cwd=str(home))
        assert bool(context("import IPython").error) == (request.param == "bare")
        context("import matplotlib.pyplot as plt; from PIL import Image")
        yield context


def test_data_frames_come_as_html_and_data(rich):
    result = rich(
        "import numpy as np, pandas as pd\n"
        "pd.DataFrame({'n': [1.5, None], 'day': pd.to_datetime(['2020-01-02', None]), 3: [1, 2]})"
    ).result
    assert result["data"] == {"n": [1.5, None], "day": ["2020-01-02T00:00:00", None], "3": [1, 2]}
    assert "<table" in result["html"]
    assert "1.5" in result["text"]
    assert rich("{'a': np.arange(2), 'b': np.int8(1)}").result["json"] == {"a": [0, 1], "b": 1}


@pytest.mark.parametrize("column", ["range(5_000_000)", "['x' * 1000] * 40_000"])
def test_a_large_data_frame_still_shows(rich, column):
    run = rich(f"import pandas as pd; pd.DataFrame({{'a': {column}}})")
    assert "rows x 1 columns" in run.text
    assert "<table" in run.result["html"] and "data" not in run.result


@pytest.mark.parametrize(
    ("code", "figures"),
    [
        ("plt.plot([1, 2]); plt.show(); plt.bar([1], [2]); plt.show()", 2),
        ("plt.plot([1, 2]);", 1),
        ("figure, axes = plt.subplots()\nfigure", 1),
        ("plt.figure();", 0),
        ("figure, axes = plt.subplots(); figure.show(); plt.close()", 1),
        ("plt.plot([1]); plt.savefig('a.png'); plt.show()", 1),
        ("plt.plot([1]); plt.savefig('a.png');", 1),
        ("for n in 1, 2: plt.plot([n]); plt.savefig('a.png'); plt.close()", 2),
        ("for n in 1, 2: plt.plot([n]); plt.savefig('a.png'); plt.clf()", 2),
        ("plt.plot([1]); f = plt.gcf(); plt.show(); f.savefig('a.png')", 1),
        ("plt.plot([1]); plt.savefig('a.png'); plt.savefig('a.jpg'); plt.savefig('a.pdf')", 1),
        ("plt.plot([1]); display(plt.gcf()); plt.plot([2]); assert len(plt.gca().lines) == 2", 2),
        (
            "plt.switch_backend('Agg')\n%matplotlib inline\nplt.plot([1]); plt.show(); plt.close()",
            1,
        ),
        ("import seaborn; seaborn.histplot([1, 2]); plt.show()", 1),
        ("Image.new('L', (2, 2)).show()", 1),
        ("Image.new('L', (2, 2)).save('a.jpg')", 1),
        ("import io; Image.new('L', (2, 2)).save(io.BytesIO(), 'png')", 0),
        ("for n in range(100): Image.new('L', (2, 2)).save(f'{n}.png')", 20),
        ("%matplotlib inline\nplt.plot([1]); plt.show()", 1),
    ],
)
def test_each_figure_and_image_comes_once_as_png(rich, code, figures):
    run = rich(code)
    assert (run.error, run.stderr) == (None, "")
    images = [base64.b64decode(result["png"])[:4] for result in run.of("result")]
    assert images == [b"\x89PNG"] * figures
    assert rich("1").of("result") == [rich("1").result]


def test_a_large_image_that_is_saved_comes_scaled_down(rich):
    (shown,) = rich("Image.new('RGB', (4000, 3000)).save('a.jpg')").of("result")
    assert "size=1280x960" in shown["text"]


def test_a_figure_comes_with_its_chart(rich):
    (shown,) = rich("plt.bar(['a', 'b'], [1, 2]); plt.title('T'); plt.show()").of("result")
    chart = shown["chart"]
    assert (chart["type"], chart["title"], "png" in shown) == ("bar", "T", True)
    assert [(bar["label"], bar["value"]) for bar in chart["elements"]] == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(
    "code",
    [
        "plt.bar([1], [2]); plt.gca().get_xlabel = None",
        "plt.plot(range(200_000))",
        "plt.axes()",
    ],
)
def test_a_figure_that_has_no_chart_still_gives_its_png(rich, code):
    run = rich(f"{code}; plt.show()")
    (shown,) = run.of("result")
    assert (run.error, run.stderr, "png" in shown, "chart" in shown) == (None, "", True, False)


@pytest.mark.parametrize(
    "code",
    [
        "import plotly.express as px; px.bar(y=[1], title='Sales').show()",
        "import plotly.express as px; px.bar(y=[1], title='Sales')",
        "import altair; altair.Chart(altair.Data(values=[]), title='Sales').mark_bar().show()",
        "import bokeh.plotting as b; f = b.figure(title='Sales'); f.line([1], [1]); b.show(f)",
    ],
)
def test_libraries_that_draw_in_a_browser_give_html(rich, code):
    run = rich(code)
    assert (run.error, run.stderr) == (None, "")
    (shown,) = run.of("result")
    assert "Sales" in shown["html"]
