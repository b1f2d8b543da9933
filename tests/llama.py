"""A real llama.cpp server with a tiny model. It proves the protocol, not the quality of a verdict."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import dataclass

import pytest

from evalkit.judges.llm import LLMJudge

FIRST_INSTALL_SECONDS = 900


@dataclass(frozen=True)
class LlamaServer:
    url: str
    model: str = "smollm2-135M"

    def judge(self, **options):
        # So small a model rambles; favouring token 14069, which is `.",`, ends its reason at a full stop.
        defaults = {"temperature": 0, "max_tokens": 200, "parameters": {"logit_bias": {"14069": 8}}}
        return LLMJudge(self.model, base_url=self.url, **defaults | options)


def is_ready(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@pytest.fixture(scope="session")
def llama_server(shared, tmp_path_factory):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is needed to install llama.cpp")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            ["bash", shared / "tools" / "local-llm", "135M", str(port)],
            stdout=output,
            stderr=output,
            # Its threads spin while they wait for each other, which crawls on a busy machine.
            env=os.environ | {"LLAMA_ARG_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
            start_new_session=True,
        )
    try:
        give_up = time.monotonic() + FIRST_INSTALL_SECONDS
        while not is_ready(port):
            if process.poll() is not None or time.monotonic() > give_up:
                pytest.fail(f"llama.cpp did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield LlamaServer(f"http://127.0.0.1:{port}/v1")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
