"""Cases whose right grade is known, and scripted judges that miss it in known ways."""

import polars as pl

import evalkit as ek

RUBRIC = ek.Rubric("helpful", "Helps the reader.", {g: f"Worth {g}." for g in range(1, 6)}, passing_grade=4)
POLICY = ek.Custom("policy", "Is it allowed?", passing={"Fine": "Allowed"}, failing={"Yes": "A breach"})


def graded_cases(n=40):
    """The cases, and people's labels for all of them."""
    rows = [(f"c{i:03}", f"Question <{i}>?", f"Answer <{i}>.", right(i), f"Note <{i}>.") for i in range(n)]
    frame = pl.DataFrame(rows, ["id", "question", "response", "value", "note"], orient="row")
    return frame.select("id", "question", "response"), frame.select("id", "value", "note")


def right(number):
    return number % 5 + 1


def number_of(request):
    return int(request.case["response"].strip("Answer <>."))


def grading(grade):
    """A script that gives `grade(case number, request)`, and answers a request for a rewrite."""

    def script(request):
        if "description" in request.schema["properties"]:
            return request.valid(description="Helps the reader act.", grade_3="Half of it.", grade_1=" ")
        return request.valid(grade=grade(number_of(request), request))

    return script
