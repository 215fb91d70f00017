"""What a client may conclude from the answer to a statement."""

from collections.abc import Callable
from enum import Enum

from pyspark.errors import PySparkException

# What a failing store, or a VACUUM beside the statement, may cause.
EXCUSES = (
    "STORAGE_ERROR",
    "TASK_WRITE_FAILED",
    "DELTA_CONCURRENT",
    "FAILED_READ_FILE.FILE_NOT_EXIST",
)


class Outcome(Enum):
    DONE = "acknowledged"
    REFUSED = "refused"
    UNKNOWN = "in doubt"

    def allows(self, happened: bool) -> bool:
        return self is Outcome.UNKNOWN or happened == (self is Outcome.DONE)


def attempt(action: Callable[[], object], was_killed: Callable[[], bool] = bool) -> Outcome:
    """Raises any error that names another cause than the storage."""
    try:
        action()
    except PySparkException as error:
        condition = error.getCondition() or ""
        if "The table is dropped" in str(error):
            return Outcome.DONE
        if condition.startswith(EXCUSES):
            return Outcome.REFUSED
        if condition == "WRITE_OUTCOME_UNKNOWN" or (was_killed() and not condition):
            return Outcome.UNKNOWN
        raise
    return Outcome.DONE
