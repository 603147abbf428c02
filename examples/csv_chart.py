"""A CSV goes in, pandas runs, and a chart comes back.

Start `./dev run`, paste the variables that it prints into another shell, and there:

    pip install e2b-code-interpreter
    python3 examples/csv_chart.py examples/sales.csv chart.png

The sandbox needs pandas and matplotlib. The SDK finds the bridge through E2B_API_URL,
E2B_SANDBOX_URL and E2B_API_KEY.
"""

import base64
import sys
from pathlib import Path

from e2b_code_interpreter import Execution, Sandbox

LOAD = """
import pandas as pd
sales = pd.read_csv(os.environ["TABLE"])
sales.groupby("region", as_index=False).revenue.sum()
"""

# `sales` is still defined from the previous run_code call.
PLOT = """
sales.pivot(index="month", columns="region", values="revenue").plot.bar(title="Revenue");
"""


def run(sandbox: Sandbox, code: str, **variables: str) -> Execution:
    execution = sandbox.run_code(code, envs=variables)
    if execution.error:
        sys.exit(execution.error.traceback)
    return execution


def main(table: Path, chart: Path) -> None:
    with Sandbox.create() as sandbox:
        directory = run(sandbox, "import os; os.getcwd()").text
        uploaded = sandbox.files.write(f"{directory}/sales.csv", table.read_bytes())
        totals = run(sandbox, LOAD, TABLE=uploaded.path).results[0].data
        for region, revenue in zip(totals["region"], totals["revenue"], strict=True):
            print(f"{region}: {revenue}")
        chart.write_bytes(base64.b64decode(run(sandbox, PLOT).results[0].png))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
