"""The errors that evalkit raises. Trouble with a single row is never one: it is that row's status."""


class EvalkitError(Exception):
    """Any error that evalkit raises on purpose. Its message names the cause and the fix."""


class SetupError(EvalkitError, ValueError):
    """A parameter, column or file is not usable. Raised before any paid call."""


class RunStopped(EvalkitError, RuntimeError):
    """A run cannot go on, for example with a refused key or a full disk. Finished work is kept."""
