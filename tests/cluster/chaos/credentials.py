"""Expired credentials, made as the test cluster and the controller would have made them long ago."""

import base64
import json
import os
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15

from isoline.controller.envoys.credentials import AUTHORITY_SECRET
from isoline.render.bootstrap.bootstrap import TOKEN_FILE
from isoline.trust import authority
from tests.support import documents as d

_DAY = 24 * 3600


def volume_of(pod):
    return Path(f"/var/lib/kubelet/pods/{pod['metadata']['uid']}/volumes/kubernetes.io~projected/credentials")


def expire_token(pod):
    """Kubernetes issues no token for less than ten minutes, so this backdates the pod's own."""
    volume = volume_of(pod)
    header, claims, _ = (volume / TOKEN_FILE).read_bytes().split(b".")
    claims = json.loads(base64.urlsafe_b64decode(claims + b"=="))
    claims |= {moment: claims[moment] - _DAY for moment in ("iat", "nbf", "exp")}
    signed = header + b"." + _encoded(json.dumps(claims).encode())
    key_file = Path(os.environ["KUBECONFIG"]).with_name("service-accounts.key")
    key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    # As the kubelet does it, since Envoy watches for the link to move.
    folder = shutil.copytree(volume / "..data", volume / f"..{time.time_ns()}")
    (folder / TOKEN_FILE).write_bytes(signed + b"." + _encoded(key.sign(signed, PKCS1v15(), hashes.SHA256())))
    (folder / TOKEN_FILE).chmod(0o644)
    (volume / "..next").symlink_to(folder.name)
    (volume / "..next").replace(volume / "..data")


def expired_authority(namespace):
    old = authority.renewed([], datetime.now(UTC) - 2 * authority.LIFETIME)
    data = {"authorities.pem": base64.b64encode(authority.dump(old)).decode()}
    return d.document("v1", "Secret", f"{namespace}/{AUTHORITY_SECRET}", data=data)


def _encoded(raw):
    return base64.urlsafe_b64encode(raw).rstrip(b"=")
