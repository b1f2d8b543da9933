"""The errors that evalkit raises. Trouble with a single row is never one: it is that row's status."""


class EvalkitError(Exception):
    """Any error that evalkit raises on purpose. Its message names the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        """In a notebook the message is all there is to read. `%debug` still has the frames."""
        return [f"{type(self).__name__}: {self}"]


class SetupError(EvalkitError, ValueError):
    """A parameter, column or file is not usable. Raised before any paid call."""


class RunStopped(EvalkitError, RuntimeError):
    """A run cannot go on, for example with a refused key or a full disk. Finished work is kept."""
