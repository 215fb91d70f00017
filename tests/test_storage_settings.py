"""Who says where a cloud store is, which stores take writes, and that secrets stay secret."""

import re
from urllib.parse import parse_qs, quote

import pytest
from pyspark.errors import PySparkException

from tests.harness.cloud.emulators import Azurite, SeaweedFS
from tests.harness.cloud.exchange import failure
from tests.harness.cloud.folders import S3
from tests.harness.paths import REPOSITORY
from tests.harness.server import Server


def refusal(action):
    with pytest.raises(PySparkException) as raised:
        action()
    return str(raised.value)


def test_the_documented_configuration_file(cloud, tmp_path):
    page = (REPOSITORY / "docs" / "storage.md").read_text()
    text = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0]
    text = re.sub(r'(aws_access_key_id = )".*"', rf'\1"{SeaweedFS.KEY_ID}"', text)
    text = re.sub(r'(aws_secret_access_key = )".*"', rf'\1"{SeaweedFS.SECRET}"', text)
    file = tmp_path / "deltawire.toml"
    file.write_text(f'{text}aws_endpoint = "{cloud.proxy.url}"\naws_allow_http = true\n')

    # The file wins, and takes no token that belongs to another key.
    stale = {"AWS_SECRET_ACCESS_KEY": "stale", "AWS_SESSION_TOKEN": "stale"}
    with cloud.server("--config", str(file), **stale) as server:
        server.connect().sql("CREATE TABLE t USING DELTA AS SELECT 1 id")
    assert cloud.keys("warehouse/t/_delta_log")

    file.write_text(f'{text}aws_secret_key_id = "hush"\n')
    with pytest.raises(RuntimeError, match="'aws_secret_key_id' is not a storage") as raised:
        cloud.server("--config", str(file)).start()
    assert "hush" not in str(raised.value)


def test_a_store_without_credentials_is_never_asked(cloud, start_server, tmp_path):
    # Every address that a client could turn to is the proxy's.
    address = cloud.proxy.url.removeprefix("http://")
    names = ["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT", "GOOGLE_BASE_URL"]
    names += ["AZURE_STORAGE_ENDPOINT", "AZURE_MSI_ENDPOINT"]
    environment = dict.fromkeys(names, cloud.proxy.url) | {"HOME": str(tmp_path)}
    environment |= {"GCE_METADATA_HOST": address, "GCE_METADATA_IP": address}
    environment |= {f"{service}_ALLOW_HTTP": "true" for service in ("AWS", "AZURE", "GOOGLE")}
    spark = start_server(environment=environment).connect()
    for scheme in ["s3", "s3a", "az", "gs"]:
        message = refusal(spark.read.load(f"{scheme}://lake/t", "delta").collect)
        assert "STORAGE_NOT_CONFIGURED" in message and "use_instance_credentials" in message
    assert cloud.proxy.seen == []
    # Here it can change nothing, so a program that sets it keeps working.
    spark.conf.set("spark.hadoop.fs.s3a.endpoint", cloud.proxy.url)


def test_only_the_operator_sets_endpoints_and_credentials(cloud):
    with cloud.server() as server, S3(cloud.emulator) as other:
        spark, path, elsewhere = server.connect(), f"{cloud.url}/t", other.proxy.url
        spark.range(1).write.save(path, "delta")
        attempts = [
            lambda: spark.conf.set("spark.hadoop.fs.s3a.endpoint", elsewhere),
            lambda: spark.conf.set("fs.azure.account.key.x.dfs.core.windows.net", "hush"),
            lambda: spark.sql("SET fs.s3a.secret.key=hush"),
            lambda: spark.read.load(path, "delta", aws_endpoint=elsewhere).collect(),
            lambda: spark.read.option("fs.s3a.endpoint", elsewhere).table(f"delta.`{path}`").head(),
            lambda: spark.range(1).write.save(path, "delta", "append", AWS_SESSION_TOKEN="hush"),
            lambda: spark.sql(f"CREATE TABLE t (a INT) USING csv OPTIONS (endpoint '{elsewhere}')"),
        ]
        for attempt in attempts:
            message = refusal(attempt)
            assert "Only the operator" in message and "hush" not in message

        address = elsewhere.removeprefix("http://")
        for url in [f"s3://{address}/t", "s3://key:hush@lake/t", f"abfss://lake@{address}/t"]:
            message = refusal(spark.read.load(url, "delta").collect)
            assert "INVALID_PATH" in message and "hush" not in message
        assert "scheme 'http'" in refusal(spark.read.csv(f"{elsewhere}/t").collect)
        assert other.proxy.seen == []


@pytest.mark.parametrize("cloud", ["azure"], indirect=True)
def test_a_signature_serves_one_account_and_never_shows(cloud):
    token = cloud.emulator.signature()
    signature = parse_qs(token)["sig"][0]
    settings = {"AZURE_STORAGE_ACCOUNT_KEY": "", "AZURE_STORAGE_SAS_TOKEN": token}
    with cloud.server(**settings, AZURE_MAX_RETRIES="1", DELTAWIRE_LOG="debug") as server:
        spark = server.connect()
        spark.sql("CREATE TABLE t USING DELTA AS SELECT 1 id")
        foreign = cloud.url.replace(Azurite.ACCOUNT, "other")
        assert "Azure account 'other'" in refusal(spark.read.load(foreign, "delta").collect)

        shown = []
        for answer in [None, failure(500, "InternalError"), failure(403, "AuthenticationFailed")]:
            cloud.proxy.meddler = lambda *_, answer=answer: answer
            shown.append(refusal(spark.table("t").collect))
            assert "STORAGE_ERROR" in shown[-1]
        for text in [*shown, server.log()]:
            assert signature not in text and quote(signature, safe="") not in text


def test_an_answer_that_repeats_the_keys_is_censored(cloud):
    secrets = [SeaweedFS.KEY_ID, SeaweedFS.SECRET, "made-up-session-token"]
    environment = cloud.environment() | {"AWS_SESSION_TOKEN": secrets[-1], "DELTAWIRE_LOG": "debug"}
    cloud.proxy.meddler = lambda request, _: failure(
        403, f"SignatureDoesNotMatch for {secrets[0]}", f"<Request>{request.headers}</Request>"
    )
    with pytest.raises(RuntimeError, match="SignatureDoesNotMatch") as raised:
        Server(cloud.url, environment=environment).start()
    assert not any(secret in str(raised.value) for secret in secrets)


@pytest.mark.parametrize("way", ["ignores the condition", "rejects the condition"])
def test_a_store_without_put_if_absent_is_only_read(cloud, start_server, way):
    path = f"{cloud.url}/t"
    with cloud.server() as server:
        server.connect().range(3).write.save(path, "delta")
    before = cloud.keys("t")

    def meddle(request, forward):
        if request.headers.get("if-none-match") and way == "rejects the condition":
            return failure(501, "NotImplemented")
        return cloud.emulator.ask(unsigned(request))

    def unsigned(request):
        request.headers = {key: to for key, to in request.headers.items() if key == "range"}
        return request

    cloud.proxy.meddler = meddle
    spark = start_server(environment=cloud.environment() | {"AWS_MAX_RETRIES": "0"}).connect()
    assert spark.read.load(path, "delta").count() == 3
    for statement in ["INSERT INTO {} VALUES (3)", "DELETE FROM {}"]:
        message = refusal(lambda text=statement: spark.sql(text.format(f"delta.`{path}`")))
        assert "put-if-absent" in message
    assert cloud.keys("t") == before


def test_a_log_cannot_lead_to_another_store(cloud, start_server, tmp_path):
    spark = start_server(environment=cloud.environment()).connect()
    spark.range(1).write.parquet(str(tmp_path / "files"))
    [file] = tmp_path.glob("files/*.parquet")
    spark.range(0).write.save(f"{cloud.url}/t", "delta")
    add = f'"path":"file:{file}","size":{file.stat().st_size},"partitionValues":{{}}'
    entry = f'{{"add":{{{add},"modificationTime":1,"dataChange":true}}}}'
    cloud.write(f"t/_delta_log/{1:020}.json", entry.encode())
    assert "files in another store" in refusal(spark.read.load(f"{cloud.url}/t", "delta").collect)
