"""Certificates made with OpenSSL."""

from dataclasses import dataclass
from pathlib import Path

from harness.processes import run


@dataclass
class Identity:
    certificate: Path
    key: Path

    def keys(self) -> str:
        return f'certificate_file = "{self.certificate}"\nkey_file = "{self.key}"\n'

    def fingerprint(self) -> str:
        shown = run("openssl", "x509", "-in", self.certificate, "-noout", "-fingerprint", "-sha256").stdout
        return shown.split("=")[1].strip()


def make(
    folder: Path, name: str, issuer: Identity | None = None, alt_names: str = "IP:127.0.0.1"
) -> Identity:
    made = Identity(folder / f"{name}.pem", folder / f"{name}-key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    command += ["-addext", f"subjectAltName={alt_names}"]
    if issuer:
        command += [
            "-CA",
            str(issuer.certificate),
            "-CAkey",
            str(issuer.key),
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
    run(*command, "-out", made.certificate, "-keyout", made.key)
    return made
