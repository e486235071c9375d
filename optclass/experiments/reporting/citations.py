"""BibTeX for what a suite used. An entry of references.bib is cited if the suite holds one of its keywords."""

import json
import re
from pathlib import Path

from optclass.experiments.reporting.results import Results

_KEYWORDS = re.compile(r",\n  keywords = \{(.*)\}")
_DEFAULT_SOLVERS = {"pyomo": ["highs", "scip"], "cvxpy": ["highs", "clarabel"]}


def bibtex(results: Results) -> str:
    """The references for the methods, solvers and statistics behind ``results``."""
    specs = [method["spec"] for method in results.manifest["methods"].values()]
    used = [results.reporting.hook, "ranks" if results.held_out else "profile"]
    used += [instance["spec"].get("model") for instance in results.manifest["instances"].values()]
    for spec in specs:
        params = spec.get("params", {})
        used += [spec.get(key) for key in ("estimator", "function", "args", "params", "prepare", "requires")]
        used += [] if "solver" in params else _DEFAULT_SOLVERS.get(str(params.get("method")), [])
    words = set(re.findall(r"[a-z0-9]+", json.dumps(used).lower()))
    entries = Path(__file__).with_name("references.bib").read_text().strip().split("\n\n")
    cited = [_KEYWORDS.sub("", e) for e in entries if words & set(_KEYWORDS.findall(e)[0].lower().split(", "))]
    own = [spec["bibtex"].strip() for spec in specs if "bibtex" in spec]
    return "\n\n".join(dict.fromkeys(cited + own)) + "\n"
