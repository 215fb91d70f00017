"""Errors, under the names that PySpark and delta-spark give them."""

from collections.abc import Mapping


class DeltawireError(Exception):
    """Any error from the server or the connection. A misused call raises Python's own errors."""

    def __init__(
        self,
        message: str,
        condition: str | None = None,
        sql_state: str | None = None,
        parameters: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.condition = condition
        self.sql_state = sql_state
        self.parameters = dict(parameters or {})

    def getCondition(self) -> str | None:
        return self.condition

    getErrorClass = getCondition

    def getSqlState(self) -> str | None:
        return self.sql_state

    def getMessage(self) -> str:
        return str(self)

    def getMessageParameters(self) -> dict[str, str]:
        return self.parameters


PySparkException = DeltawireError


class InvalidUrlError(DeltawireError, ValueError):
    """The server's URL is missing or malformed."""


class ServerUnavailableError(DeltawireError, ConnectionError):
    """The server could not be reached, or was lost and did not come back."""


class AccessDeniedError(DeltawireError, PermissionError):
    """The server refused the token, or the lack of one."""


class UnknownException(DeltawireError):
    """The server's error is of no class that is named here."""


class SparkException(DeltawireError):
    """An operation failed while it ran."""


class AnalysisException(DeltawireError):
    """A plan names something that does not exist, or its types do not fit."""


class ParseException(AnalysisException):
    """SQL text is malformed."""


class InvalidPlanInput(DeltawireError):
    """The server could not read a plan."""


class IllegalArgumentException(DeltawireError):
    """An argument or option has a value that is not allowed."""


class NumberFormatException(IllegalArgumentException):
    """Text is not a number."""


class ArithmeticException(DeltawireError):
    """A number overflowed, or was divided by zero."""


class ArrayIndexOutOfBoundsException(DeltawireError):
    """An index is outside its array."""


class DateTimeException(DeltawireError):
    """A date or time is not valid."""


class UnsupportedOperationException(DeltawireError):
    """The server does not do this."""


class SparkRuntimeException(DeltawireError):
    """A value broke a rule while a query ran."""


class SparkUpgradeException(DeltawireError):
    """Versions of Spark differ on the result, so a setting must choose."""


class SparkNoSuchElementException(DeltawireError):
    """A setting or key does not exist."""


class StreamingQueryException(DeltawireError):
    """An error ended a stream. The message holds its cause."""


class DeltaConcurrentModificationException(DeltawireError):
    """A commit lost to another writer's, and changed nothing."""


class ConcurrentAppendException(DeltaConcurrentModificationException):
    """Another writer added files where this one read."""


class ConcurrentDeleteReadException(DeltaConcurrentModificationException):
    """Another writer removed a file that this one read."""


class ConcurrentDeleteDeleteException(DeltaConcurrentModificationException):
    """Another writer removed a file that this one removes."""


class ConcurrentTransactionException(DeltaConcurrentModificationException):
    """Another writer committed under the same application id."""


class ConcurrentWriteException(DeltaConcurrentModificationException):
    """Another writer wrote the table first."""


class MetadataChangedException(DeltaConcurrentModificationException):
    """Another writer changed the table's schema or properties."""


class ProtocolChangedException(DeltaConcurrentModificationException):
    """Another writer created the table or changed its protocol."""
