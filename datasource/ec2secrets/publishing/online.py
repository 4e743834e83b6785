"""inspect(online=True): read everything that user-data names, as a node would, and list the faults.

The calls use the caller's credentials. Values are held only in memory, and no message quotes one.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import limits
from ..aws.stores import Call
from ..errors import Failure
from ..references import search, values
from ..references.syntax import Reference
from ..stubs import packing
from ..stubs.pointer import Pointer
from . import archive
from .account import CallFailed, Service, is_missing
from .arguments import require_endpoint
from .online_roles import OnlineRoles
from .stores import STORES

_READS_PER_SECOND = 20  # half of SSM's quota, which booting nodes share
_CHUNK_NAMES_SHOWN = 5
_CREDENTIALS_NOTE = (
    "Your own credentials were used, so this shows nothing about the node's role or network. "
    "`ec2secrets canary` does."
)


@dataclass(frozen=True)
class Findings:
    """What the online check found in the stores."""

    # The checks that passed ("sound" as in "intact"). There is one line of text for the loader's
    # code, for the payload and for each reference, if it was read and nothing is wrong with it.
    sound: tuple[str, ...]
    notes: tuple[str, ...]  # what is not a fault, or cannot be checked
    faults: tuple[Failure, ...]


class OnlineCheck:
    """Checks one user-data against the stores. It carries on after a fault, to find them all."""

    def __init__(
        self, region: str | None, profile: str | None, endpoint_url: str | None, session: Any
    ) -> None:
        self._region = region  # the node's, if it is known
        self._endpoint_url = endpoint_url
        self._connect = functools.partial(
            Service, profile=profile, endpoint_url=endpoint_url, session=session
        )
        self._services: dict[tuple[str, str | None], Service] = {}  # by store and region
        self._roles = OnlineRoles(self._connect, region, _READS_PER_SECOND)
        self._unreachable: dict[Service, Failure] = {}
        self._passed: list[str] = []
        self._notes: list[str] = []
        self._faults: list[Failure] = []

    def run(
        self, payload: Pointer | None, references: Sequence[Reference], code: Pointer | None
    ) -> Findings:
        """Check the loader's code, the payload and the references.

        A Pointer says where chunks are stored: their store, region, prefix and number. `payload`
        is None if the user-data has no stub, and `code` is None if it has no loader.
        """
        if code:
            self._check_code(code)
        if payload:
            require_endpoint(payload, self._endpoint_url)
            self._region = self._region or payload.region
            try:
                references = [*references, *self._check_payload(payload)]
            except Failure as failure:
                self._faults.append(failure)
        for reference in dict.fromkeys(references):  # each once, in order
            try:
                self._check_reference(reference)
            except Failure as failure:
                self._faults.append(failure)
        notes = (*self._notes, _CREDENTIALS_NOTE)
        return Findings(tuple(self._passed), notes, tuple(self._faults))

    def _check_code(self, code: Pointer) -> None:
        """Check that the loader's code is stored, and matches the digest that the loader pins."""
        joined = self._read_chunks(code, _missing_code_error(code))
        if joined is None:
            return
        if archive.is_pinned_by(code, joined):
            self._passed.append(f"the loader's code: {code.prefix} matches the loader's sha256")
        else:
            self._faults.append(archive.other_code_error(code))

    def _check_payload(self, payload: Pointer) -> list[Reference]:
        """Check a payload. Return the references in it, which Cluster API's stub does not list."""
        joined = self._read_chunks(payload, _missing_payload_error(payload))
        if joined is None:
            return []
        stream = STORES[payload.store].decode(joined)
        document = packing.read_payload(packing.unpack(stream, payload.sha256))
        digest = "the stub's sha256" if payload.sha256 else "gzip's checksum"
        count = payload.chunks
        self._passed.append(f"the payload: {count} of {count} chunks match {digest}")
        return search.find_references(document.parts)

    def _read_chunks(self, pointer: Pointer, if_missing: Failure) -> bytes | None:
        """Return the chunks joined together. If any cannot be read, record why and return None."""
        store = STORES[pointer.store]
        call = self._call_function(self._service(pointer.store, pointer.region))
        joined = bytearray()
        faults_by_code: dict[str, dict[str, Failure]] = defaultdict(dict)
        for number in range(pointer.chunks):
            name = pointer.chunk_name(number)
            try:
                joined += store.get_chunk(call, name, pointer.version_id(number)).content
            except Failure as failure:
                fault = if_missing if is_missing(failure, store) else failure
                faults_by_code[fault.code][name] = fault
            if len(joined) > limits.BYTES:
                raise limits.too_large("the payload", "stored")
        for faults in faults_by_code.values():
            self._faults.append(_combined_chunk_error(faults, pointer.chunks))
        return None if faults_by_code else bytes(joined)

    def _check_reference(self, written: Reference) -> None:
        """Check that a reference's value exists, and has the key and format that it asks for."""
        subject = f"reference {written.name}"
        if "{instance_id}" in written.source:
            self._notes.append(f"{subject} is not checked, since its name has {{instance_id}}.")
            return
        region = self._region
        if not region and "{region}" in written.source:
            region = self._service(written.store, None).region  # the caller's default
        reference = written.resolved("", region or "")
        service = self._service(reference.store, reference.source_region or region)
        if reference.role:
            try:
                service = self._roles.service_as(reference.role, service)
            except CallFailed as failure:
                if failure.aws_code != "AccessDenied":
                    raise _unreadable_value_error(reference, failure) from None
                self._notes.append(f"{subject} is not checked, since you may not assume its role.")
                return

        value = self._read_value(reference, service)
        if value is None or values.file_content(reference, value) is None:
            self._notes.append(f"{subject} is optional and absent, so there will be no file.")
        else:
            self._passed.append(f"{subject}: {reference.fields()}, in {service.region}")

    def _read_value(self, reference: Reference, service: Service) -> bytes | None:
        """Return a reference's value, or None if the reference is optional and has none."""
        store = STORES[reference.store]
        call = self._call_function(service)
        try:
            if reference.is_path:
                return _read_path(reference.source.rstrip("/"), call)
            return store.get_value(call, reference.source, reference.stage)
        except Failure as failure:
            is_empty_path = failure.code == "not-found"
            is_missing_version = failure.code == "ParameterVersionNotFound"
            if not (is_missing(failure, store) or is_empty_path or is_missing_version):
                raise _unreadable_value_error(reference, failure) from None
            if not reference.optional:
                raise _missing_value_error(reference, service.region) from None
            return None

    def _service(self, store: str, region: str | None) -> Service:
        if (store, region) not in self._services:
            self._services[store, region] = self._connect(store, _READS_PER_SECOND, region)
        return self._services[store, region]

    def _call_function(self, service: Service) -> Call:
        """Wrap a service's call(), so that it fails at once after one call has had no answer."""

        def call(operation: str, **parameters: Any) -> dict[str, Any]:
            if service in self._unreachable:
                raise self._unreachable[service]
            try:
                return service.call(operation, **parameters)
            except CallFailed as failure:
                if not failure.aws_code:
                    self._unreachable[service] = failure
                raise

        return call


def _read_path(path: str, call: Call) -> bytes:
    """Return all the parameters below an SSM path, as the JSON object that a node would write."""
    parameters: dict[str, str] = {}
    request = {"Path": path, "Recursive": True, "WithDecryption": True}
    while True:
        reply = call("GetParametersByPath", **request)
        page = {parameter["Name"]: parameter["Value"] for parameter in reply["Parameters"]}
        values.add_page(parameters, path, page)
        if not reply.get("NextToken"):
            return values.path_value(parameters, path)
        request["NextToken"] = reply["NextToken"]


def _combined_chunk_error(faults_by_name: dict[str, Failure], total_chunks: int) -> Failure:
    """Return one failure for all the chunks that failed with the same code."""
    names = list(faults_by_name)
    shown = ", ".join(names[:_CHUNK_NAMES_SHOWN])
    if len(names) > _CHUNK_NAMES_SHOWN:
        shown += f" and {len(names) - _CHUNK_NAMES_SHOWN} more"
    first = faults_by_name[names[0]]
    return first.with_cause(f"{len(names)} of {total_chunks} chunks ({shown}): {first.cause}")


def _missing_code_error(code: Pointer) -> Failure:
    remedy = (
        "Check that this is the right account, and store the loader's code again with "
        "`ec2secrets loader` or Terraform, whichever wrote this user-data"
    )
    return Failure(f"not found in {code.region}", remedy, "not-found")


def _missing_payload_error(payload: Pointer) -> Failure:
    remedy = "Check that this is the right account, and store the payload again"
    if not payload.keep:
        remedy += ". If a node has booted from this stub, it has deleted the chunks"
    if payload.version_ids:
        remedy += ". This stub names a version, and Secrets Manager keeps only the last 100"
    return Failure(f"not found in {payload.region}", remedy, "not-found")


def _missing_value_error(reference: Reference, region: str) -> Failure:
    cause = f"reference {reference.name}: {reference.source} is not found in {region}"
    remedy = "Check its name and version, and that `region` is the node's"
    if reference.boot == "first":
        remedy += ". With boot=first, only a new instance needs it"
    return Failure(cause, remedy, "not-found")


def _unreadable_value_error(reference: Reference, failure: Failure) -> Failure:
    remedy = failure.remedy
    if reference.is_arn and failure.code == "InvalidRequestException":
        remedy = "If it is another account's, have it stored under a KMS key of that account's own"
    return Failure(f"reference {reference.name}: {failure.cause}", remedy, failure.code)
