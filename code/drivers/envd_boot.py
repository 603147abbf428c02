"""The first of the texts on descriptor 4. Each other one is a module's name, then its source."""

import sys


def boot(texts: "list[str]") -> None:
    sources = dict(text.split("\n", 1) for text in texts)
    driver = sys.modules["envd_driver"] = type(sys)("envd_driver")
    exec(compile(sources["envd_driver"], "<envd_driver>", "exec"), vars(driver))
    driver.serve(sources)


boot(globals()["texts"][1:])
