"""The stores' servers. Each comes with a client that is not ours, to set up and inspect files.

A store has `root` (a URL), `options`, `put(name, data)`, `get(name)`, `delete(name)`, and
`names(folder)`, which gives the files at every depth.
"""

import base64
import getpass
import json
import os
import shutil
import string
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, Request, build_opener

from .install import conda, maven_classpath, npm, program
from .process import free_port, listening, running

_open = build_opener(ProxyHandler({})).open


class S3:
    key, secret = "dummy-key-id", "dummy-secret-key"

    def __init__(self, port, bucket="bucket"):
        import boto3
        from botocore.config import Config

        many = Config(max_pool_connections=128)
        self.port, self.bucket, self.root = port, bucket, f"s3://{bucket}"
        self.endpoint = f"http://127.0.0.1:{port}"
        self.keys = {"aws_access_key_id": self.key, "aws_secret_access_key": self.secret}
        self.options = {"endpoint_url": self.endpoint, **self.keys}
        self.client = boto3.client("s3", region_name="us-east-1", config=many, **self.options)
        self.client.create_bucket(Bucket=bucket)

    def put(self, name, data):
        self.client.put_object(Bucket=self.bucket, Key=name, Body=data)

    def get(self, name):
        return self.client.get_object(Bucket=self.bucket, Key=name)["Body"].read()

    def delete(self, name):
        self.client.delete_object(Bucket=self.bucket, Key=name)

    def names(self, folder):
        paginator = self.client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self.bucket, Prefix=f"{folder}/")
        return sorted(item["Key"] for page in pages for item in page.get("Contents", []))

    def open_uploads(self, folder):
        uploads = self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads", [])
        return [upload["Key"] for upload in uploads if upload["Key"].startswith(f"{folder}/")]


class GoogleOnS3(S3):
    """Our `gs://` client against the S3 server: Google's XML API is S3's, but for signing."""

    def __init__(self, port):
        super().__init__(port, "public")
        self.root = "gs://public"
        self.options = {"base_url": self.endpoint, "skip_signature": True}
        everything = ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]
        rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": everything}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        self.client.put_bucket_policy(Bucket=self.bucket, Policy=policy)


@contextmanager
def minio():
    command = [conda("minio-server") / "minio", "server", "data", "--quiet"]
    port = free_port()
    command += ["--address", f"127.0.0.1:{port}", "--certs-dir", "certs"]

    def ready():
        try:
            return bool(_open(f"http://127.0.0.1:{port}/minio/health/cluster", timeout=5))
        except URLError, OSError:
            return False

    # MinIO syncs every write, which on a disk is most of a small request's time.
    is_roomy = os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 4 << 30
    with tempfile.TemporaryDirectory(dir="/dev/shm" if is_roomy else None) as folder:
        settings = {"ROOT_USER": S3.key, "ROOT_PASSWORD": S3.secret, "BROWSER": "off"}
        settings |= {"UPDATE": "off", "CALLHOME_ENABLE": "off", "API_ODIRECT": "off"}
        env = {"HOME": folder, "PATH": os.environ["PATH"]}
        env |= {f"MINIO_{name}": value for name, value in settings.items()}
        with running(command, folder, ready=ready, env=env):
            yield S3(port)


class Azure:
    root, key = "az://container", base64.b64encode(b"dummy-account-key").decode()

    def __init__(self, port):
        from azure.storage.blob import ContainerClient

        self.port, endpoint = port, f"http://127.0.0.1:{port}/tests"
        account = {"account_name": "tests", "account_key": self.key}
        self.options = {"endpoint": endpoint, **account}
        self.client = ContainerClient(endpoint, "container", account)
        self.client.create_container()

    def put(self, name, data):
        self.client.upload_blob(name, data, overwrite=True)

    def get(self, name):
        return self.client.download_blob(name).readall()

    def delete(self, name):
        self.client.delete_blob(name)

    def names(self, folder):
        return sorted(self.client.list_blob_names(name_starts_with=f"{folder}/"))


@contextmanager
def azurite():
    port = free_port()
    command = [npm("azurite@3.37.0") / "azurite-blob", "--blobHost", "127.0.0.1"]
    command += ["--blobPort", port, "--disableTelemetry", "--inMemoryPersistence"]
    command += ["--skipApiVersionCheck", "--silent"]
    env = {**os.environ, "AZURITE_ACCOUNTS": f"tests:{Azure.key}"}
    with (
        tempfile.TemporaryDirectory() as folder,
        running(command, folder, ready=listening(port), env=env),
    ):
        yield Azure(port)


class Hdfs:
    """Driven through WebHDFS, so that Hadoop's own client reads and writes the blocks."""

    def __init__(self, port, web_port):
        self.port, self.root, self.options = port, f"hdfs://127.0.0.1:{port}", {}
        self._web = f"http://127.0.0.1:{web_port}/webhdfs/v1"

    def call(self, method, name, op, **parameters):
        query = urlencode({"op": op, "user.name": getpass.getuser(), **parameters})
        with _open(Request(f"{self._web}/{quote(name)}?{query}", method=method)) as reply:
            return json.loads(reply.read() or "null")

    def put(self, name, data, **parameters):
        place = self.call("PUT", name, "CREATE", overwrite=True, noredirect=True, **parameters)
        # The name node leaves other scripts' letters unescaped.
        url = quote(place["Location"], safe=string.punctuation)
        _open(Request(url, data, method="PUT")).close()

    def append(self, name, data):
        _open(self.call("POST", name, "APPEND", noredirect=True)["Location"], data).close()

    def get(self, name):
        with _open(self.call("GET", name, "OPEN", noredirect=True)["Location"]) as reply:
            return reply.read()

    def delete(self, name):
        self.call("DELETE", name, "DELETE")

    def children(self, folder):
        try:
            return self.call("GET", folder, "LISTSTATUS")["FileStatuses"]["FileStatus"]
        except HTTPError as error:
            if error.code != 404:
                raise
            return []

    def names(self, folder):
        found = []
        for child in self.children(folder):
            name = f"{folder}/{child['pathSuffix']}"
            found += self.names(name) if child["type"] == "DIRECTORY" else [name]
        return sorted(found)


@contextmanager
def mini_dfs():
    hadoop = [
        f"org.apache.hadoop:hadoop-client-{it}:3.5.0" for it in ("api", "runtime", "minicluster")
    ]
    classpath = maven_classpath(
        "hdfs",
        *hadoop,
        "org.slf4j:slf4j-simple:1.7.36",
        "org.junit.jupiter:junit-jupiter-api:5.13.3",
        "org.mockito:mockito-core:4.11.0",
    )
    ports = free_port(), free_port()
    command = [program("java"), "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    command += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath]
    command += [Path(__file__).with_name("MiniDfs.java"), *ports]
    with (
        tempfile.TemporaryDirectory() as folder,
        running(command, folder, ready=Path(folder, "ready").exists),
    ):
        yield Hdfs(*ports)
