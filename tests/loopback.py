"""Keeps tests and benchmarks, and every process that they start, away from real clouds."""

import os

_CLOUD_PREFIXES = ("AWS_", "GOOGLE_", "GCE_", "GCS_", "AZURE_", "IDENTITY_", "MSI_")
_NOWHERE = "127.0.0.1:9"  # the discard port


def confine_to_loopback():
    """Forget the machine's credentials, and aim each client's metadata fallback at loopback."""
    for name in [name for name in os.environ if name.startswith(_CLOUD_PREFIXES)]:
        del os.environ[name]
    os.environ.pop("SERVICE_ACCOUNT", None)
    os.environ.update(
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_EC2_METADATA_SERVICE_ENDPOINT=f"http://{_NOWHERE}",
        AWS_METADATA_ENDPOINT=f"http://{_NOWHERE}",
        AZURE_MSI_ENDPOINT=f"http://{_NOWHERE}",
        GCE_METADATA_HOST=_NOWHERE,
        GCE_METADATA_IP=_NOWHERE,
        SPARK_LOCAL_IP="127.0.0.1",
    )
