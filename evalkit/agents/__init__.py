"""Getting answers from an agent: any function, a chat endpoint, or Copilot Studio."""

from evalkit.agents.chat import ChatAgent
from evalkit.agents.copilot_studio import CopilotStudioAgent
from evalkit.agents.direct_line import DirectLineAgent
from evalkit.agents.running import run_agent

__all__ = ["ChatAgent", "CopilotStudioAgent", "DirectLineAgent", "run_agent"]
