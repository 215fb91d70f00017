"""Writers on two servers, while a store fails at random in every way."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.cloud.exchange import Request, Response, failure
from tests.harness.cloud.folders import Folder
from tests.harness.cloud.proxy import Forward, pass_on
from tests.harness.durability.ledger import Ledger
from tests.harness.durability.names import Names
from tests.harness.readers import check_table

TIMEOUT_SECONDS = 2
# Few retries, so that failures get past the store's client.
IMPATIENT = {"AWS_MAX_RETRIES": "1", "AWS_TIMEOUT": f"{TIMEOUT_SECONDS}s"}
# Each with how often it is drawn.
FAULTS = {
    "error": 6,
    "hang-up": 4,
    "error after it landed": 8,
    "hang-up after it landed": 6,
    "error, and it lands late": 6,
    "time-out after it landed": 1,
    "half an answer": 3,
    "full disk": 3,
}
RISK, RISK_OF_A_COMMIT = 0.02, 0.25
# How many requests in a row fail.
SPELLS = (1, 1, 1, 2, 2, 4, 16)


class Weather:
    """Spoils requests. The seed fixes the series of faults, but not the order of the requests."""

    def __init__(self, seed: int):
        self.chance, self.lock = random.Random(seed), threading.Lock()
        self.fault, self.left = "", 0
        self.late: list[threading.Timer] = []
        self.tally: Counter[str] = Counter()

    def __call__(self, request: Request, forward: Forward) -> Response | None:
        fault, delay = self._draw(request)
        if fault == "full disk" and request.method == "PUT":
            return failure(507, "InsufficientStorage")
        if fault == "error, and it lands late":
            self.late.append(timer := threading.Timer(delay, forward, [request]))
            timer.start()
            return failure(504, "GatewayTimeout")
        if fault in ("error", "hang-up"):
            return failure(503, "SlowDown") if fault == "error" else None
        response = forward(request)
        if fault == "half an answer" and response.body:
            response.headers["content-length"] = str(len(response.body))
            response.body = response.body[: len(response.body) // 2]
        if fault.startswith("time-out"):
            time.sleep(TIMEOUT_SECONDS + 0.1)
        if fault.endswith("after it landed"):
            return failure(500, "InternalError") if fault.startswith("error") else None
        return response

    def _draw(self, request: Request) -> tuple[str, float]:
        is_commit = "if-none-match" in request.headers and request.target.endswith(".json")
        with self.lock:
            if not self.left and self.chance.random() < (RISK_OF_A_COMMIT if is_commit else RISK):
                [self.fault] = self.chance.choices(list(FAULTS), list(FAULTS.values()))
                self.left = 1 if self.fault.startswith("time-out") else self.chance.choice(SPELLS)
            if not self.left:
                return "", 0
            self.left -= 1
            self.tally[f"requests met with: {self.fault}"] += 1
            return self.fault, self.chance.uniform(0, 2)


def run(cloud: Folder, scratch: Path, statements: int, seed: int) -> Counter[str]:
    chance, weather = random.Random(seed), Weather(seed)
    names = Names(random.Random(seed))
    with cloud.server(**IMPATIENT) as first, cloud.server(**IMPATIENT) as second:
        servers = [first, second]
        sessions = [server.connect() for server in servers]
        ledger = Ledger(sessions[0], f"{cloud.url}/ledger", vectors=seed % 2 == 1)
        kinds = [ledger.append, ledger.merge] * 3 + [ledger.optimize, ledger.vacuum]
        drawn = chance.choices(kinds, k=statements * 2 // 3)

        def write(number: int) -> None:
            for statement in drawn[number::2]:
                statement(sessions[number])

        cloud.proxy.meddler = weather
        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(write, number) for number in range(2)]
            others = [server.connect() for server in servers]
            for _ in range(statements - len(drawn)):
                names.change(chance.choice(others))
            for writer in writers:
                writer.result()
        cloud.proxy.meddler = pass_on
        for timer in weather.late:
            timer.join()

        assert "panicked at" not in first.log() + second.log()
        second.restart()
        for spark in (sessions[0], second.connect()):
            ledger.audit_through(spark)
            names.audit(spark)
        check_table(cloud.download("ledger", scratch / "ledger"), sessions[0])
    return weather.tally + ledger.tally + names.tally
