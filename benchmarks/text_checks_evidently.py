"""evidently's side of `text_checks`, run in its own environment on the cases in a JSON file."""

import json
import sys
import time

import pandas as pd
from evidently import Dataset
from evidently.descriptors import ExactMatch, TextMatch

cases = pd.read_json(sys.argv[1], dtype=False)
taken = []
for _ in range(5):
    started = time.perf_counter()
    descriptors = [ExactMatch(columns=["response", "expected_response"], alias="exact")]
    for mode in ("any", "all"):
        descriptors.append(
            TextMatch("response", "keywords", match_mode=mode, case_sensitive=False, alias=mode)
        )
    scored = Dataset.from_pandas(cases, descriptors=descriptors).as_dataframe()
    passed = [int(scored[name].sum()) for name in ("exact", "any", "all")]
    taken.append(time.perf_counter() - started)
print(json.dumps({"seconds": min(taken), "passed": passed}))
