"""JWTs from an identity provider."""

import base64
import hashlib
import hmac
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.harness.console import Console
from tests.harness.server import failure_to_start
from tests.harness.wire import Client, first_column, query, refused

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
RULES = ["--jwt-issuer", "provider", "--jwt-audience", "lake"]


def pem(key):
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def key_set(*algorithms):
    def jwk(name):
        public = jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key(), as_dict=True)
        return public | {"kid": name, "alg": name}

    return json.dumps({"keys": [jwk(name) for name in algorithms]})


def claims(**changes):
    usual = {"sub": "ann", "iss": "provider", "aud": "lake", "exp": int(time.time()) + 600}
    return {name: value for name, value in (usual | changes).items() if value is not None}


def signed(algorithm="RS256", key=None, **changes):
    return jwt.encode(claims(**changes), key or KEYS[algorithm], algorithm, {"kid": algorithm})


def who(server, token):
    with Client(server.address, token=token) as client:
        return first_column(client.execute(query("SELECT current_user()")))[0]


@pytest.fixture
def keys(tmp_path):
    file = tmp_path / "keys"
    file.write_bytes(b"".join(map(pem, KEYS.values())))
    return file


@pytest.mark.parametrize("form", ["pem", "jwks"])
def test_each_kind_of_key_works_with_pyspark(start_server, keys, form):
    if form == "jwks":
        keys.write_text(key_set(*KEYS))
    server = start_server("--jwt-keys", str(keys), *RULES)
    for algorithm in KEYS:
        spark = server.connect(f"sc://localhost:{server.port}/;token={signed(algorithm)}")
        assert spark.sql("SELECT current_user()").first()[0] == "ann"


def test_what_is_wrong_with_a_jwt_is_named(start_server, keys):
    def part(value):
        return base64.urlsafe_b64encode(value).rstrip(b"=")

    server, now = start_server("--jwt-keys", str(keys), *RULES), int(time.time())
    head, body, signature = signed().split(".")
    with_public_key = part(b'{"alg":"HS256","typ":"JWT"}') + b"." + body.encode()
    digest = hmac.digest(pem(KEYS["RS256"]), with_public_key, hashlib.sha256)
    for token, cause in [
        (signed(exp=now - 600), "has expired"),
        (signed(nbf=now + 600), "not valid yet"),
        (signed(iss="other"), "another issuer"),
        (signed(aud="other"), "another audience"),
        (signed(exp=None), "lacks"),
        (signed(iss=None), "lacks"),
        (signed(aud=None), "lacks"),
        (signed(sub=None), "names no user"),
        (signed(groups=[1]), "not names"),
        (signed("ES256", ec.generate_private_key(ec.SECP256R1())), "not signed"),
        (f"{head}.{signed(sub='root').split('.')[1]}.{signature}", "not signed"),
        ((with_public_key + b"." + part(digest)).decode(), "not signed"),
        (jwt.encode(claims(), None, "none"), "malformed"),
        ("dw_own", "only JWTs"),
    ]:
        with refused("NOT_AUTHENTICATED", cause):
            who(server, token)
    assert who(server, signed(aud=["mail", "lake"])) == "ann"


def test_claims_give_the_user_and_the_administrators(start_server, keys, team):
    naming = ["--jwt-user-claim=email", "--jwt-groups-claim=roles", "--administrator-group=ops"]
    server = start_server("--jwt-keys", str(keys), *RULES, *naming, *team.flags)
    for roles, administrator in [(["dev", "ops"], True), ("ops", True), (["dev"], False)]:
        seen = Console(server, signed(email="cy@example.com", roles=roles)).get("overview")
        assert (seen["user"], seen["administrator"]) == ("cy@example.com", administrator)
    assert who(server, team.tokens["bob"]) == "bob"


def test_keys_rotate_without_a_restart(start_server, keys):
    keys.write_text(key_set("RS256"))
    server = start_server("--jwt-keys", str(keys), *RULES)
    assert who(server, signed("RS256")) == "ann"
    keys.write_text(key_set("ES256"))
    assert who(server, signed("ES256")) == "ann"
    with refused("NOT_AUTHENTICATED", "not signed"):
        who(server, signed("RS256"))


def test_half_a_set_up_does_not_start(server, keys, tmp_path):
    assert "go together" in failure_to_start(tmp_path, "--jwt-keys", str(keys))
    keys.write_text('{"keys": [{"kty": "oct", "k": "c2hhcmVk"}]}')
    assert "no public" in failure_to_start(tmp_path, "--jwt-keys", str(keys), *RULES)
