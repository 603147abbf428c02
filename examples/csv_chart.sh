#!/bin/sh
# csv_chart.py with no SDK: a CSV goes in, pandas runs, and the chart comes back as ./result-N.png.
#
# Start `./dev run`, paste the variables that it prints into another shell, and there:
#
#   examples/csv_chart.sh examples/sales.csv
#
# The sandbox needs pandas and matplotlib.
set -eu

# A named shell remembers its directory and variables from one call to the next.
# shellcheck disable=SC2016 # the sandbox expands it
envd run-code --language bash --context prepare 'cd "$(mktemp -d)"'
directory=$(envd run-code --context prepare pwd)
envd push "${1:?usage: csv_chart.sh CSV}" "$directory/sales.csv"

envd run-code --env "TABLE=$directory/sales.csv" <<'END'
import os, pandas as pd
sales = pd.read_csv(os.environ["TABLE"])
print(sales.groupby("region").revenue.sum().to_dict())
END
envd run-code --save . 'sales.groupby("month").revenue.sum().plot(title="Revenue");'
