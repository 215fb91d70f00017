"""Two servers of one warehouse, and the people who use them."""

import re
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from delta.connect.tables import DeltaTable
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tests.harness.server import Server
from tests.harness.team import Team

# The value, column and comment that no refusal may show.
SECRETS = re.compile("hush|wage|classified")
WITHOUT_ROWS = "GRANT", "REVOKE", "CREATE", "ALTER", "DROP", "INSERT"


class User:
    def __init__(self, office, server, name):
        self.office, self.name = office, name
        self.spark = office.team.connect(server, name)

    def __call__(self, *steps):
        """Runs SQL, or Python after `py `, and gives the result of the last step."""
        for step in map(self.office.fill, steps):
            type(self.spark)._active_session.session = self.spark
            if step.startswith("py "):
                names = {"spark": self.spark, "DeltaTable": DeltaTable, "F": F}
                result = eval(step.removeprefix("py "), names)
            else:
                result = self.spark.sql(step)
            if isinstance(result, DataFrame) and not step.startswith(WITHOUT_ROWS):
                result = sorted(map(tuple, result.collect()), key=str)
        return result

    def is_denied(self, *steps):
        with denied() as caught:
            self(*steps)
        return str(caught.value)


@contextmanager
def denied():
    with pytest.raises(AnalysisException) as caught:
        yield caught
    error = caught.value
    assert (error.getCondition(), error.getSqlState()) == ("INSUFFICIENT_PERMISSIONS", "42501")
    assert not SECRETS.search(f"{error} {error.getMessageParameters()}")


class Office(ExitStack):
    """olga owns the database hr and has the folder `$DIR/olga`. So have ann, who is in the group
    analysts, and bob a database and a folder of their names. root is an administrator.

    ann and bob use one server, and olga and root the other, so every grant crosses between them.
    """

    def __init__(self, folder: Path):
        super().__init__()
        self.folder, self.warehouse, self.number = folder, folder / "warehouse", 0
        self.team = Team(folder / "private")

    def __enter__(self):
        for name in "olga", "ann", "bob", "root":
            self.team.add(name, ["analysts"] * (name == "ann"), administrator=name == "root")
        private = self.folder / "private"
        (private / "server.toml").touch()
        flags = [*self.team.flags, "--config", str(private / "server.toml")]
        flags += ["--audit-log", str(private / "audit.log")]
        self.servers = [self.enter_context(Server(self.warehouse, *flags)) for _ in range(2)]
        self.ann, self.bob = (User(self, self.servers[0], name) for name in ("ann", "bob"))
        self.olga, self.root = (User(self, self.servers[1], name) for name in ("olga", "root"))
        for user, database in ("olga", "hr"), ("ann", "ann"), ("bob", "bob"):
            (self.folder / user).mkdir()
            self.root(
                f"CREATE DATABASE {database}",
                f"ALTER DATABASE {database} OWNER TO {user}",
                f"GRANT ALL PRIVILEGES ON LOCATION '$DIR/{user}' TO {user}",
            )
        self.ann("USE ann")
        self.bob("USE bob")
        return self

    def fill(self, text):
        text = text.replace("$HR", f"{self.warehouse}/hr.db").replace("$DIR", str(self.folder))
        return text.replace("$N", str(self.number))

    def path(self, text):
        return Path(self.fill(text))

    def make_pay(self, name="hr.pay$N", format="DELTA"):
        """Two rows, each in a partition."""
        self.olga(
            f"""CREATE TABLE {name} USING {format} PARTITIONED BY (part) COMMENT 'classified'
            TBLPROPERTIES (delta.enableChangeDataFeed = true, delta.enableDeletionVectors = true)
            AS SELECT * FROM VALUES (1, 'hush1', 'hush'), (2, 'hush2', 'b') AS t(id, wage, part)"""
        )
