"""A model or an agent behind an OpenAI-compatible chat endpoint."""

import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from evalkit.agents.answer import Answer
from evalkit.agents.base import Agent, Conversation, History
from evalkit.cases.lists import tool_call
from evalkit.errors import SetupError
from evalkit.frames import cell_text
from evalkit.judges.llm.endpoint import ApiKey, Endpoint, Post
from evalkit.judges.llm.failures import CaseFailed, Transient, failure_for, quoted

if TYPE_CHECKING:
    import openai

# `run_agent` keeps the time-out. This one only ends the thread that a ready-made sync client waits in.
_CLIENT_TIMEOUT_SECONDS = 3600


class ChatAgent(Agent):
    """Any OpenAI-compatible chat endpoint as an agent: OpenAI, Azure, vLLM, Ollama, llama.cpp or your own.

        agent = ek.ChatAgent("llama3.3", base_url="http://localhost:11434/v1", system="Answer briefly.")
        answers = ek.run_agent(cases, agent)

    Args:
        model: The model's name; on Azure, the deployment's.
        system: The system prompt.
        base_url: The service, usually ending in `/v1`. By default `OPENAI_BASE_URL`, or OpenAI if
            there is a key.
        api_key: The key, or a function that returns one. By default `OPENAI_API_KEY`, which is sent
            only to OpenAI, to the host in `OPENAI_BASE_URL` and to this machine.
        client: A ready-made `openai` client, sync or async, in place of `base_url` and `api_key`.
        tools: Tool definitions in OpenAI's format. Calls are recorded in `tools_used` and not run.
        temperature: Sent only if given.
        max_tokens: Sent only if given.
        parameters: Further request fields, such as `{"reasoning_effort": "low"}`.
    """

    remembers = False

    def __init__(
        self,
        model: str,
        *,
        system: str | None = None,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        client: "openai.OpenAI | openai.AsyncOpenAI | None" = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise SetupError("model must be the name of a model that the service offers, as text.")
        given = {"tools": tools, "temperature": temperature, "max_tokens": max_tokens, **(parameters or {})}
        if reserved := {"model", "messages", "stream"}.intersection(given):
            raise SetupError(f"parameters cannot hold {sorted(reserved)}, which the agent sets itself.")
        self.model, self.system = model, system
        self.parameters = {name: value for name, value in given.items() if value is not None}
        try:
            json.dumps([system, self.parameters], allow_nan=False)
        except (TypeError, ValueError) as error:
            raise SetupError(f"system, tools and parameters must be plain JSON: {error}.") from None
        self._endpoint = Endpoint(base_url, api_key, client)

    def __repr__(self) -> str:
        return f"ChatAgent({self.model!r}, base_url={self._endpoint.address!r})"

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Callable[[], Conversation]]:
        """Hold one connection pool for a run."""
        async with self._endpoint.connect(_CLIENT_TIMEOUT_SECONDS) as post:
            yield lambda: partial(self._ask, post)

    async def _ask(self, post: Post, question: str, history: History) -> Answer:
        messages = [*history, {"role": "user", "content": question}]
        if self.system:
            # The prompt under test takes the place of the one that a stored chat was held with.
            messages = [
                {"role": "system", "content": self.system},
                *(m for m in messages if m["role"] != "system"),
            ]
        reply = await post({"model": self.model, "messages": messages, **self.parameters})
        if reply.status != 200:
            raise failure_for(
                reply.status,
                reply.text,
                reply.headers,
                model=self.model,
                address=self._endpoint.address,
                parameters=self.parameters,
            )
        try:
            choice = json.loads(reply.text)["choices"][0]
            message, finish = choice["message"], choice.get("finish_reason")
            # A refusal is what the user would read, so it is an answer to be judged.
            content = message.get("content") or message.get("refusal") or ""
            if isinstance(content, list):
                content = "".join(part.get("text") or "" for part in content)
            tools = [tool_call(call) for call in message.get("tool_calls") or ()]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Transient(
                f"The server sent no chat completion; check base_url: {quoted(reply.text)}"
            ) from None
        if finish == "content_filter":
            raise CaseFailed("The service's content filter blocked the reply.")
        if finish == "length" and not content:
            raise CaseFailed("The length limit was reached before any answer. Raise max_tokens.")
        return Answer(cell_text(content), tools_used=tools)
