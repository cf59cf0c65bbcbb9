"""Where credentials come from, and where they must never go."""

import base64
import json
import pickle
import shlex
import subprocess
import sys

import pytest

import mrformats as mr
from places import on, values
from servers.web import Server, serving


@pytest.fixture
def url(place, monkeypatch):
    """A file on S3. Its endpoint is in the environment, so no choice of source leaves loopback."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", place.store.endpoint)
    place.put("a", b"a\n")
    return place.url("a")


@pytest.fixture
def aws_file(tmp_path, monkeypatch):
    def write(variable, contents):
        (tmp_path / variable).write_text(contents)
        monkeypatch.setenv(variable, str(tmp_path / variable))

    return write


def profile(title, keys):
    return f"[{title}]\n# a comment\n" + "".join(f"{k} = {v}\n" for k, v in keys.items())


def set_keys(monkeypatch, keys):
    for name, value in keys.items():
        monkeypatch.setenv(name.upper(), value)


def read(url, **options):
    return values(mr.TextInputFormat(url, storage_options=options))


def traces(whole, folder):
    """All that a format shows or saves."""
    reader = iter(whole)
    next(reader)
    whole.index(folder / "index")
    splits = whole.get_splits()
    shown = [repr(whole), whole._repr_html_(), repr(reader), reader.state_dict(), splits]
    saved = [pickle.dumps(splits), (folder / "index").read_bytes()]
    return repr([shown, saved, whole.with_path().first()])


WRONG = {"aws_access_key_id": "wrong-key-id", "aws_secret_access_key": "wrong-secret"}


@on("s3")
class TestAws:
    def test_the_environment_serves_and_is_never_pickled(self, url, s3, monkeypatch):
        set_keys(monkeypatch, s3.keys)
        assert read(url) == read(url.replace("s3:", "s3a:")) == ["a"]
        assert s3.secret.encode() not in pickle.dumps(mr.TextInputFormat(url))

    def test_options_outrank_the_environment_and_its_token(self, url, s3, monkeypatch):
        set_keys(monkeypatch, {**WRONG, "aws_session_token": "stale"})
        assert read(url, **s3.keys) == ["a"]

    def test_profiles(self, url, s3, aws_file, monkeypatch):
        aws_file("AWS_SHARED_CREDENTIALS_FILE", profile("default", s3.keys) + profile("bad", WRONG))
        aws_file("AWS_CONFIG_FILE", profile("profile work", s3.keys))
        assert read(url) == ["a"]
        monkeypatch.setenv("AWS_PROFILE", "bad")
        with pytest.raises(PermissionError):
            read(url)
        set_keys(monkeypatch, s3.keys)
        assert read(url) == ["a"]
        set_keys(monkeypatch, WRONG)
        assert read(url, profile="work") == ["a"]
        with pytest.raises(ValueError, match=r"no AWS profile.*typo"):
            read(url, profile="typo")

    @pytest.mark.parametrize(("year", "renewed"), [(2999, False), (2000, True)])
    def test_a_credential_process_runs_again_on_expiry(
        self, url, s3, aws_file, tmp_path, year, renewed
    ):
        printed = {"AccessKeyId": s3.key, "SecretAccessKey": s3.secret, "Version": 1}
        printed = shlex.quote(json.dumps({**printed, "Expiration": f"{year}-01-01T00:00:00Z"}))
        command = f"echo run >> {tmp_path}/runs && echo {printed}"
        aws_file("AWS_CONFIG_FILE", profile("default", {"credential_process": command}))
        assert read(url) == ["a"]
        assert ((tmp_path / "runs").read_text() != "run\n") == renewed

    def test_a_role_is_assumed_by_the_aws_command(self, url, s3, aws_file, tmp_path, monkeypatch):
        aws_file("AWS_CONFIG_FILE", profile("profile role", {"role_arn": "arn"}))
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(PermissionError, match="aws configure export-credentials"):
            read(url, profile="role")
        printed = shlex.quote(json.dumps({"AccessKeyId": s3.key, "SecretAccessKey": s3.secret}))
        (tmp_path / "aws").write_text(f'#!/bin/sh\n[ "$4" = role ] && echo {printed}\n')
        (tmp_path / "aws").chmod(0o700)
        assert read(url, profile="role") == ["a"]

    def test_the_instances_role_is_last_and_can_be_turned_off(self, url, s3, monkeypatch):
        def answer(handler, request, _):
            keys = {"AccessKeyId": s3.key, "SecretAccessKey": s3.secret, "Token": ""}
            keys = json.dumps({**keys, "Expiration": "2100-01-01T00:00:00Z"}).encode()
            handler.reply(200, keys if request.path.endswith("/role") else b"role")

        with serving(Server(answer)) as instance:
            monkeypatch.setenv("AWS_METADATA_ENDPOINT", instance.root)
            with pytest.raises(PermissionError, match=r"no AWS credentials.*skip_signature"):
                read(url)
            assert instance.requests == []
            monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
            assert read(url) == ["a"]

    def test_a_public_bucket_needs_no_keys(self, url, gs):
        gs.put("open", b"b\n")
        assert read("s3://public/open", skip_signature=True) == ["b"]

    def test_a_missing_bucket(self, url, s3):
        with pytest.raises(FileNotFoundError):
            read("s3://absent/a", **s3.keys)
        with pytest.raises(FileNotFoundError, match="NoSuchBucket"):
            mr.TextOutputFormat("s3://absent/a", storage_options=s3.keys).write([])

    def test_keys_are_never_shown(self, place, url, s3, tmp_path):
        assert "dummy" not in traces(place.read("a"), tmp_path) + repr(place.output())
        with pytest.raises(PermissionError, match="SignatureDoesNotMatch") as caught:
            read(url, **{**s3.keys, "aws_secret_access_key": "dummy-but-wrong"})
        assert "dummy" not in str(caught.value)


@on("http")
class TestUrls:
    def test_a_password_and_a_query_reach_only_the_server(self, place, tmp_path):
        place.put("a.txt", b"a\n")
        url = place.url("a.txt?sig=SECRET,[*]").replace("//", "//me:SECRET%21@")
        whole = mr.TextInputFormat(url)
        assert "SECRET" not in traces(whole, tmp_path)
        assert values(pickle.loads(pickle.dumps(whole))) == ["a"]
        basic = "Basic " + base64.b64encode(b"me:SECRET!").decode()
        sent = {
            (r.method, r.path.partition("?")[2], r.headers["Authorization"])
            for r in place.store.requests
        }
        assert sent == {("GET", "sig=SECRET,[*]", basic)}
        with pytest.raises(FileNotFoundError) as caught:
            mr.TextInputFormat(url.replace("a.txt", "absent"))
        assert "SECRET" not in str(caught.value)

    def test_urls_that_differ_only_in_their_query_are_different_files(self, place):
        def answer(handler, request, _):
            handler.reply(200, request.path.encode())

        with serving(Server(answer)) as server:
            paths = ["/get?id=1", "/get", "/get?id=2"]
            urls = [server.root + path for path in paths]
            assert read(urls) == read(",".join(urls)) == paths

    def test_http_is_read_only(self, place):
        with pytest.raises(ValueError, match="read only"):
            place.output().write([])

    def test_a_growing_log(self, place):
        place.put("log", b"a\nb")
        growing = place.read("log", growing=True)
        place.put("log", b"a\nbc\nd\n")
        assert values(growing) == ["a", "bc"]


@pytest.mark.parametrize(
    "url",
    [
        "s3a://key:SECRET/x@bucket/a",
        "az://container/a?sv=1&sig=SECRET",
        "hdfs://me:SECRET@127.0.0.1:9/a",
        "ftp://me:SECRET@127.0.0.1/a",
        "http://me:SECRET@127.0.0.1:port/a",
    ],
)
@pytest.mark.parametrize("kind", ["TextInputFormat", "TextOutputFormat"])
def test_a_refused_url_is_not_echoed(url, kind, http):
    with pytest.raises(ValueError) as caught:
        getattr(mr, kind)(url, storage_options={"endpoint": http.root, "skip_signature": True})
    assert "SECRET" not in str(caught.value)
    assert http.requests == []


def test_unknown_options_are_refused(tmp_path, http):
    with pytest.raises(ValueError, match="aws_secret_key"):
        read(tmp_path, aws_secret_key="x")
    with pytest.raises(ValueError, match=r"gs:// has no storage option.*endpoint_url"):
        read("gs://bucket/a", endpoint_url=http.root, base_url=http.root, skip_signature=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_local_files_start_no_network_threads(tmp_path, http):
    http.put("a", b"a\n")
    code = """
import glob, sys, mrformats
mrformats.TextInputFormat(sys.argv[1]).count()
print(any("mrformats-io" in open(name).read() for name in glob.glob("/proc/self/task/*/comm")))
"""
    said = [
        subprocess.check_output([sys.executable, "-c", code, it])
        for it in (__file__, f"{http.root}/a")
    ]
    assert said == [b"False\n", b"True\n"]
