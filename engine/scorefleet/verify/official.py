"""Scores rows with an official package: a JSON request on standard input, and JSON columns on standard output.

It runs as a script in any Python that has the package, with or without scorefleet. The request has the source of the
metric's `official`.
"""

import json
import os
import sys
from typing import Any


def main() -> None:
    request = json.load(sys.stdin)
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The packages print, and so do the programs that they start.
    try:
        names: dict[str, Any] = {}
        exec(request["source"], names)
        score = names[request["function"]](request["options"], request["all_references"])
        json.dump({"columns": [score(*case) for case in request["cases"]]}, answer, default=float)
    except ImportError as error:
        json.dump({"missing": error.name or "a package"}, answer)
    except Exception as error:  # Its message could quote a text.
        json.dump({"failed": type(error).__name__}, answer)
    answer.close()


if __name__ == "__main__":
    main()
