"""Scores rows with an official package: a JSON request on standard input, and JSON columns on standard output.

This file and the two that it imports run as a script in any Python that has the packages, with or without scorefleet.
"""

import importlib
import json
import os
import sys
from typing import Any


def main() -> None:
    request = json.load(sys.stdin)
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The packages print, and so do the programs that they start.
    try:
        if "source" in request:
            names: dict[str, Any] = {}
            exec(request["source"], names)
            start = names[request["function"]]
        else:
            module = importlib.import_module("official_neural" if request["neural"] else "official_lexical")
            start = getattr(module, request["name"].replace("-", "_"))
        score = start(request["options"], request["all_references"])
        json.dump({"columns": [score(*case) for case in request["cases"]]}, answer, default=float)
    except ImportError as error:
        json.dump({"missing": error.name or "a package"}, answer)
    except Exception as error:  # Its message could quote a text.
        json.dump({"failed": type(error).__name__}, answer)
    answer.close()


if __name__ == "__main__":
    main()
