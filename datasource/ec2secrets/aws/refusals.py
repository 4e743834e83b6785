"""What each of the stores' error codes means, and its remedy."""

from __future__ import annotations

import time

from ..errors import Failure, Transient

# Not one of AWS's codes: it stands for an InvalidSignatureException that blames the time.
SIGNATURE_EXPIRED = "SignatureExpired"

_CODES = {
    "missing": (
        "ResourceNotFoundException",
        "InvalidRequestException",  # a secret that is being deleted
        "ParameterNotFound",
        "ParameterVersionNotFound",
    ),
    "denied": ("AccessDenied", "AccessDeniedException", "NotAuthorized", "HTTP 403"),
    "bad keys": (
        "ExpiredToken",
        "ExpiredTokenException",
        "IncompleteSignature",
        "IncompleteSignatureException",
        "InvalidClientTokenId",
        "InvalidSignatureException",
        "MissingAuthenticationToken",
        "MissingAuthenticationTokenException",
        "SignatureDoesNotMatch",
        "UnrecognizedClientException",
    ),
    "clock": (SIGNATURE_EXPIRED, "RequestExpired", "RequestTimeTooSkewed"),
    "kms": ("DecryptionFailure", "InvalidKeyId", "KMSAccessDeniedException"),
    "throttled": (
        "LimitExceededException",
        "RequestLimitExceeded",
        "Throttling",
        "ThrottlingException",
        "TooManyRequestsException",
        "TooManyUpdates",
        "HTTP 429",
    ),
    "invalid": ("ValidationException",),
}
_MEANINGS = {code: meaning for meaning, codes in _CODES.items() for code in codes}

CHUNK_REMEDIES = {
    "missing": (
        "Check that the chunk exists there. A node deletes it once used: publish with --keep if "
        "several instances share the stub, or if `cloud-init clean` may wipe the saved copy"
    ),
    "denied": (
        "Allow the instance role {action} on it, in IAM and any VPC endpoint policy, and "
        "kms:Decrypt if it has a key of its own"
    ),
    "bad keys": "Check the role, that the region is enabled, and that any endpoint is in it",
    "kms": "Enable its KMS key, and allow the instance role kms:Decrypt on it",
    "throttled": "Start fewer nodes at once, or raise the store's quota",
    "invalid": "Check that the stub's prefix is a valid name in this store",
    "other": "Check the service's health and the endpoint, then reboot to try again",
}
DELETION_REMEDIES = {
    **CHUNK_REMEDIES,
    "denied": "Allow the instance role {action} on it, in IAM and any VPC endpoint policy",
}
REFERENCE_REMEDIES = {
    **CHUNK_REMEDIES,
    "missing": "Check its name, region and version. Name one in another account by its whole ARN",
    "denied": f"{CHUNK_REMEDIES['denied']}. Another account must allow the role too",
    "invalid": "Check that it is a valid name in this store",
}


def needs_new_keys(code: str) -> bool:
    """The role may have been replaced, or its keys may have expired."""
    return _MEANINGS.get(code) in ("denied", "bad keys")


def explain(code: str, action: str, subject: str, remedies: dict[str, str]) -> Failure:
    """Most refusals are retried, because IAM and both stores are eventually consistent."""
    cause = f"{action} on {subject} failed: {code}"
    meaning = _MEANINGS.get(code, "other")
    if meaning == "clock":
        return clock_error(cause)
    remedy = remedies[meaning].format(action=action)
    return Failure(cause, remedy) if meaning == "invalid" else Transient(cause, remedy)


def clock_error(symptom: str) -> Transient:
    now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    return Transient(
        f"{symptom}, and this node's clock says {now}",
        "If the clock is wrong, have the image set it before cloud-init's network stage",
    )
