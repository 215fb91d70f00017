"""Privileges where the warehouse and the files are on S3."""

from tests.privileges.office import denied


def test_grants_hold_for_each_spelling_of_a_bucket(cloud, team):
    cloud.write("in/a.csv", b"open\n")
    cloud.write("inner/a.csv", b"hush\n")
    url, other_spelling = cloud.url, cloud.url.replace("s3:", "s3a:")
    with cloud.server(*team.flags) as server:
        root, ann, bob = (team.connect(server, user) for user in ("root", "ann", "bob"))
        root.sql("GRANT CREATE ON DATABASE default TO ann")
        root.sql(f"GRANT ALL ON LOCATION '{other_spelling}/in' TO bob")
        ann.sql("CREATE TABLE pay USING DELTA AS SELECT 'hush' AS wage")
        sources = ["pay", f"delta.`{other_spelling}/warehouse/pay`"]
        sources.append(f"parquet.`{url}/in/../warehouse/pay/*.parquet`")
        ann.sql("GRANT SELECT ON pay TO bob")
        bob.sql(f"CREATE TABLE delta.`{url}/in/_clone` SHALLOW CLONE pay")
        sources.append(f"delta.`{url}/in/_clone`")
        for source in sources:
            assert bob.sql(f"TABLE {source}").collect() == [("hush",)]
        with denied():
            bob.sql("DELETE FROM pay")

        ann.sql("REVOKE SELECT ON pay FROM bob")
        assert bob.read.csv(f"{url}/in/*.csv").collect() == [("open",)]
        for source in *sources, f"csv.`{url}/inner`", f"csv.`{url}/in*`":
            with denied():
                bob.sql(f"TABLE {source}").collect()
        with denied():
            bob.range(1).write.mode("overwrite").parquet(f"{url}/inner")
        with denied():
            root.read.text(f"{other_spelling}/warehouse/_catalog/log").collect()
        ann.sql("DROP TABLE pay")
    assert cloud.keys("inner") == ["a.csv"] and not cloud.keys("warehouse/pay")
