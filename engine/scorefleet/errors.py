"""The errors that users see. No message may quote a text: texts are patient reports."""


class ScorefleetError(Exception):
    """A failure that the message explains. The command exits 1."""


class InputError(ScorefleetError, ValueError):
    """Bad input or usage. The message names the place and the fix, and the command exits 2."""
