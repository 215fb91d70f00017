"""The processes that run Python functions: their limits, their failures, and what they can see."""

import os
import shutil
import signal
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from pyspark import cloudpickle
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import functions as F
from pyspark.sql.connect import proto

from tests.harness.server import connect
from tests.harness.waiting import eventually

# Workers cannot import this module.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def call(spark, function):
    """What `function` gives in a worker, as text."""
    return spark.range(1, numPartitions=1).select(F.udf(function)()).collect()[0][0]


def worker_of(spark):
    return psutil.Process(int(call(spark, lambda: os.getpid())))


def failure(spark, function):
    with pytest.raises(PySparkException) as caught:
        call(spark, function)
    return caught.value.getCondition(), str(caught.value)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hanging(note):
    """A function that starts a process, notes both ids, and then lets no other thread run."""

    def hang():
        child = subprocess.Popen(["sleep", "300"])
        Path(f"{note}.new").write_text(f"{os.getpid()} {child.pid} {os.getcwd()}")
        os.rename(f"{note}.new", note)
        return sum(range(10**15))

    return hang


def noted(note):
    eventually(note.exists)
    *pids, folder = note.read_text().split()
    return [psutil.Process(int(pid)) for pid in pids], Path(folder)


def test_an_exception_has_its_traceback_and_keeps_the_worker(spark):
    def inner():
        raise ValueError("no " + "x" * 3000 + " way")

    worker = worker_of(spark)
    with pytest.raises(PythonException) as caught:
        call(spark, lambda: inner())
    for part in "Traceback", "in inner", "test_python_workers.py", "x way":
        assert part in str(caught.value)
    assert "SystemExit" in failure(spark, lambda: sys.exit(3))[1]
    assert worker_of(spark) == worker


def test_printing_goes_to_the_log_and_reading_finds_nothing(spark, server):
    def noisy():
        print("from print")
        os.write(1, b"B\xff from a descriptor\n" + b"x" * 500_000)
        subprocess.run(["echo", "from a child"], check=True)
        return repr(sys.stdin.read())

    assert call(spark, noisy) == "''"
    eventually(lambda: all(it in server.log() for it in ("from print", "from a child")))


def test_a_limit_ends_a_function_without_ending_its_worker(start_server):
    spark = start_server("--python-workers", "1").connect()
    worker = worker_of(spark)
    endless = spark.range(10**12, numPartitions=1).mapInArrow(lambda it: it, "id long")
    assert len(endless.limit(3).collect()) == 3
    assert worker_of(spark) == worker


def test_state_lasts_for_one_statement(spark):
    seen = []
    count = F.udf(lambda _: seen.append(1) or len(seen), "int")
    frame = spark.range(20_000, numPartitions=1).select(F.max(count("id")))
    assert [frame.collect()[0][0] for _ in range(2)] == [20_000, 20_000]


def test_a_cache_and_a_plan_call_nothing_again(spark, tmp_path):
    def note(value):
        with open(tmp_path / "calls", "a") as file:
            file.write(".")
        return value

    noting = F.udf(note, "long")
    spark.range(3).select(F.lit(1).alias("one")).select(noting("one")).explain()
    assert not (tmp_path / "calls").exists()
    frame = spark.range(3).select(noting("id").alias("id")).mapInArrow(lambda it: it, "id long")
    frame.cache()
    assert [frame.where("id > 0").count(), frame.count()] == [2, 3]
    assert (tmp_path / "calls").read_text() == "..."


def test_a_crash_or_a_hang_fails_only_its_query(start_server, tmp_path):
    spark = start_server("--python-timeout", "8").connect()
    condition, message = failure(spark, lambda: print("last words") or os._exit(7))
    assert condition == "PYTHON_WORKER_FAILED"
    assert "status 7" in message and "last words" in message
    assert "signal 11" in failure(spark, lambda: os.kill(os.getpid(), signal.SIGSEGV))[1]
    assert failure(spark, hanging(tmp_path / "note"))[0] == "PYTHON_TIMED_OUT"
    pids = (tmp_path / "note").read_text().split()[:2]
    eventually(lambda: not psutil.pid_exists(int(pids[0])))
    idle = worker_of(spark)
    supervisor = idle.parent()
    idle.kill()
    eventually(lambda: is_gone(supervisor))
    assert call(spark, lambda: "well") == "well"


@pytest.mark.parametrize("shape", ["udf", "mapInArrow"])
def test_an_interrupt_kills_the_worker_and_what_it_started(spark, server, tmp_path, shape):
    hang, rows = hanging(tmp_path / "note"), spark.range(1, numPartitions=1)
    frame = (
        rows.select(F.udf(hang)()) if shape == "udf" else rows.mapInArrow(lambda _: hang(), "a int")
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(frame.collect)
        processes, folder = noted(tmp_path / "note")
        spark.interruptAll()
        assert running.exception().getCondition() == "OPERATION_CANCELED"
    eventually(lambda: all(map(is_gone, processes)) and not folder.exists())


def test_workers_die_with_a_server_that_is_killed(start_server, tmp_path):
    server = start_server()
    spark = connect(server.url)
    spark.client.set_retry_policies([])
    with ThreadPoolExecutor() as pool:
        pool.submit(call, spark, hanging(tmp_path / "note"))
        processes, folder = noted(tmp_path / "note")
        processes += psutil.Process(server.pid).children()
        server.kill()
    eventually(lambda: all(map(is_gone, processes)) and not folder.exists())
    spark.client.close()


def test_workers_start_when_needed_and_are_bounded(start_server):
    server = start_server("--python-workers", "2")
    spark, process = server.connect(), psutil.Process(server.pid)
    spark.udf.register("pid", lambda _: os.getpid())
    query = spark.range(60, numPartitions=30).selectExpr("pid(id)").distinct()
    assert query.columns and not process.children()
    with ThreadPoolExecutor() as pool:
        used = {row for rows in pool.map(lambda _: query.collect(), range(4)) for row in rows}
    assert 1 <= len(used) <= 2


def test_workers_end_when_idle(start_server):
    server = start_server("--python-workers", "2", "--python-idle-timeout", "2")
    spark, process = server.connect(), psutil.Process(server.pid)
    spark.udf.register("pid", lambda _: os.getpid())
    assert spark.range(60, numPartitions=30).selectExpr("pid(id)").distinct().collect()
    eventually(lambda: not process.children())


def test_a_query_that_needs_more_workers_than_there_are_is_refused(start_server):
    spark = start_server("--python-workers", "1", "--python-timeout", "6").connect()
    once = spark.range(10**6, numPartitions=1).mapInArrow(lambda it: it, "id long")
    with pytest.raises(PySparkException, match="--python-workers"):
        once.mapInArrow(lambda it: it, "id long").count()
    assert once.count() == 10**6


def test_an_interpreter_that_cannot_serve_is_named(start_server, tmp_path):
    spark = start_server("--python", str(tmp_path / "python")).connect()
    assert spark.range(2).count() == 2
    condition, message = failure(spark, lambda: 1)
    assert condition == "PYTHON_WORKER_FAILED" and str(tmp_path / "python") in message
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -S -E "$@"\n')
    (tmp_path / "python").chmod(0o755)
    assert "need pyspark[connect] 4.2" in failure(spark, lambda: 1)[1]


def test_a_function_from_another_python_is_refused(spark):
    plan = spark.range(1).select(F.udf(lambda: 1)())._plan.to_proto(spark.client)
    function = plan.root.project.expressions[0].common_inline_user_defined_function
    function.python_udf.python_ver = "3.4"
    with pytest.raises(PySparkException, match=r"PYTHON_VERSION_MISMATCH.*Python 3\.4"):
        spark.client.to_table(plan, {})


def test_users_share_no_worker_and_workers_inherit_nothing(start_server, team):
    environment = {"AWS_SECRET_ACCESS_KEY": "hush", "DATABASE_PASSWORD": "hush"}
    server = start_server(*team.flags, "--python-workers", "1", environment=environment)
    root, ann = (team.connect(server, name) for name in ("root", "ann"))
    root.sql("GRANT PYTHON ON CATALOG TO ann")
    first = worker_of(root)
    assert worker_of(team.connect(server, "root")) == first
    assert "hush" not in call(root, lambda: repr(os.environ)) + repr(first.environ())
    assert first.open_files() == [] and first.num_fds() < 10
    assert first.net_connections("inet") == []
    assert worker_of(ann) != first
    assert is_gone(first)


def test_uploaded_files_reach_their_session_alone(spark, url, tmp_path):
    (tmp_path / "rates.py").write_text("RATE = 3")
    (tmp_path / "large.bin").write_bytes(b"12" * 1_500_000)
    (tmp_path / "source" / "shop").mkdir(parents=True)
    (tmp_path / "source" / "shop" / "__init__.py").write_text("NAME = 'corner'")
    package = shutil.make_archive(tmp_path / "package", "zip", tmp_path / "source")
    archive = shutil.make_archive(tmp_path / "data", "gztar", tmp_path / "source")
    spark.addArtifacts(str(tmp_path / "rates.py"), package, pyfile=True)
    spark.addArtifacts(str(tmp_path / "large.bin"), file=True)
    spark.addArtifacts(f"{archive}#unpacked", archive=True)
    sys.path.remove(package)

    def read():
        import rates
        import shop
        from pyspark import SparkFiles

        size = Path(SparkFiles.get("large.bin")).read_bytes().count(b"12")
        return f"{rates.RATE} {shop.NAME} {size} {os.listdir('unpacked')}"

    assert call(spark, read) == "3 corner 1500000 ['shop']"
    other = connect(url)
    assert "No module named 'rates'" in failure(other, read)[1]
    other.stop()
    spark.addArtifacts(str(tmp_path / "rates.py"), pyfile=True)
    (tmp_path / "rates.py").write_text("RATE = 4")
    with pytest.raises(Exception, match="ARTIFACT_ALREADY_EXISTS"):
        spark.addArtifacts(str(tmp_path / "rates.py"), pyfile=True)


@pytest.mark.parametrize(
    ("name", "size", "refusal"),
    [
        ("files/../up.txt", 1, "INVALID_ARTIFACT_PATH"),
        ("files/..", 1, "INVALID_ARTIFACT_PATH"),
        ("archives/a.zip#..", 1, "INVALID_ARTIFACT_PATH"),
        ("jars/a.jar", 1, "UNSUPPORTED_FEATURE"),
        ("files/huge", 2 << 30, "USER_LIMIT_EXCEEDED"),
    ],
)
def test_bad_uploads_are_refused(spark, server, name, size, refusal):
    chunk = {"data": b"x", "crc": zlib.crc32(b"x")}
    begin = {"name": name, "total_bytes": size, "num_chunks": 1, "initial_chunk": chunk}
    request = proto.AddArtifactsRequest(session_id=spark.session_id, begin_chunk=begin)
    with pytest.raises(Exception, match=refusal):
        spark.client._stub.AddArtifacts(iter([request]))
