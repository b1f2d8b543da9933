"""autoevals' side of the judging benchmark. Runs in its own environment: a job in, a result out, as JSON."""

import asyncio
import json
import sys
import time

from autoevals import LLMClassifier
from openai import AsyncOpenAI


async def judge(job: dict) -> dict:
    # An explicit client, since by default autoevals sends calls through its makers' gateway.
    async with AsyncOpenAI(base_url=job["url"], api_key="none") as client:
        classifier = LLMClassifier(
            "correct",
            job["instructions"] + "\nQuestion: {{input}}\nResponse: {{output}}",
            {"Right": 1, "Wrong": 0},
            model="benchmark",
            client=client,
        )
        slots = asyncio.Semaphore(job["concurrency"])

        async def label(case: dict) -> str:
            async with slots:
                score = await classifier.eval_async(case["response"], input=case["question"])
            return score.metadata["choice"]

        await label(job["cases"][0])
        started = time.perf_counter()
        labels = await asyncio.gather(*map(label, job["cases"]))
        return {"seconds": time.perf_counter() - started, "labels": labels}


if __name__ == "__main__":
    json.dump(asyncio.run(judge(json.load(sys.stdin))), sys.stdout)
