"""Makes a hub's own certificate authority, and issues its certificates."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from npuci.hub.credentials import SERVER_NAME

_LIFE = timedelta(days=20 * 365)  # access ends by `hub.revoke`, not by a date that nobody remembers
_SLOW_CLOCK = timedelta(days=2)


@dataclass(frozen=True)
class Pair:
    """Holds a certificate and its key, in PEM."""

    certificate: str
    key: str

    @property
    def fingerprint(self) -> str:
        """Return what nginx calls $ssl_client_fingerprint."""
        return x509.load_pem_x509_certificate(self.certificate.encode()).fingerprint(hashes.SHA1()).hex()


def new_authority() -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # signs certificates and CRLs
    draft = (
        _draft("npuci hub CA", key)
        .issuer_name(_name("npuci hub CA"))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return _pair(draft.sign(key, hashes.SHA256()), key)


def issue_server(authority: Pair) -> Pair:
    names = x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)])
    return _issue(authority, SERVER_NAME, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), names)


def issue_client(authority: Pair, name: str) -> Pair:
    return _issue(authority, name, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))


def _issue(authority: Pair, name: str, *extensions: x509.ExtensionType) -> Pair:
    signer = serialization.load_pem_private_key(authority.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    draft = _draft(name, key).issuer_name(x509.load_pem_x509_certificate(authority.certificate.encode()).subject)
    for extension in (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), *extensions):
        draft = draft.add_extension(extension, critical=False)
    return _pair(draft.sign(signer, hashes.SHA256()), key)


def _draft(name: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _SLOW_CLOCK)
        .not_valid_after(now + _LIFE)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Pair(certificate.public_bytes(pem).decode(), private.decode())
