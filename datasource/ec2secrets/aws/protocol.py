"""Endpoints, signing and the wire format: all that the node asks of botocore.

This uses botocore's pieces and not its client, which takes three times as long to load and
takes profiles, endpoints and credentials from the environment and ~/.aws.
"""

from __future__ import annotations

import gzip
import json
import logging
import os
from typing import Any
from urllib.parse import urlsplit

import botocore
from botocore import auth, awsrequest, loaders, model, parsers, regions, serialize

from ..settings import Settings, wrong
from .role import Keys
from .stores import Store
from .transport import Reply

# cloud-init logs at DEBUG, where botocore prints session tokens and the bodies of replies. This is
# never undone, since a worker that was left behind at the deadline may still get its reply.
logging.getLogger("botocore").setLevel(logging.CRITICAL + 1)


class _PlainJson(loaders.JSONFileLoader):
    """botocore's own reader builds OrderedDicts, which takes over twice as long."""

    def load_file(self, file_path: str) -> Any:
        for suffix, opener in ((".json", open), (".json.gz", gzip.open)):
            if os.path.isfile(file_path + suffix):
                with opener(file_path + suffix, "rb") as file:
                    return json.load(file)
        return super().load_file(file_path)


def _data() -> Any:
    """botocore's own data files, and none from ~/.aws. No loader is kept, so its cache is freed."""
    builtin = [loaders.Loader.BUILTIN_DATA_PATH]
    return loaders.Loader(builtin, _PlainJson(), include_default_search_paths=False)


class Protocol:
    def __init__(self, store: Store, region: str, url: str) -> None:
        self._store, self._region, self._url = store, region, url.rstrip("/") + "/"
        description = _data().load_data(f"{store.name}/{store.api_version}/service-2")
        self._model = model.ServiceModel(description, store.name)

    def request(
        self, operation: str, parameters: dict[str, Any], keys: Keys
    ) -> tuple[dict[str, str], bytes]:
        """Return the signed headers, and the body."""
        serializer = serialize.create_serializer("json", include_validation=False)
        plain = serializer.serialize_to_request(parameters, self._model.operation_model(operation))
        request = awsrequest.AWSRequest("POST", self._url, plain["headers"], plain["body"])
        auth.SigV4Auth(keys, self._store.name, self._region).add_auth(request)
        return dict(request.headers.items()), plain["body"]

    def parse(self, operation: str, reply: Reply) -> dict[str, Any]:
        response = {"status_code": reply.status, "headers": reply.headers, "body": reply.body}
        shape = self._model.operation_model(operation).output_shape
        return dict(parsers.create_parser("json").parse(response, shape))


def endpoint(store: Store, region: str, settings: Settings, from_stub: str | None = None) -> str:
    variants = [n for n in ("use_fips_endpoint", "use_dualstack_endpoint") if getattr(settings, n)]
    if given := settings.endpoint_url or from_stub:
        if variants:
            other = "endpoint_url" if settings.endpoint_url else "the stub's ENDPOINT"
            raise wrong(f"setting {variants[0]} cannot be combined with {other}")
        return given
    if variants:
        from botocore.config import Config

        if variants[0] not in Config.OPTION_DEFAULTS:
            raise wrong(
                f"setting {variants[0]} needs botocore 1.23, and this is {botocore.__version__}"
            )
        if store.always_dual_stack:  # botocore before 1.34 makes up another name, which AWS lacks
            variants = [name for name in variants if name != "use_dualstack_endpoint"]
    if variants:
        return _variant(store, region, variants)
    resolver = regions.EndpointResolver(_data().load_data("endpoints"))
    # A region that is newer than this botocore is taken to be a commercial one, as its client does.
    found = resolver.construct_endpoint(store.name, region) or resolver.construct_endpoint(
        store.name, region, "aws"
    )
    return f"https://{found['hostname']}"


def _variant(store: Store, region: str, variants: list[str]) -> str:
    """Only a whole client knows the rules for FIPS and dual-stack. Ask one, without a call."""
    from botocore import config, exceptions, session

    defaults = {
        name: (None, None, *rest[2:]) for name, rest in session.Session.SESSION_VARIABLES.items()
    }
    for name in ("config_file", "credentials_file"):
        defaults[name] = (None, None, os.devnull, None)
    defaults["ignore_configured_endpoint_urls"] = (None, None, True, None)
    isolated = session.Session(defaults)
    isolated.register_component("data_loader", _data())
    isolated.set_credentials("unused", "unused")
    options = config.Config(
        signature_version="v4", parameter_validation=False, **dict.fromkeys(variants, True)
    )
    try:
        client = isolated.create_client(store.name, region, config=options)
        url = client.generate_presigned_url(botocore.xform_name(store.get_action))
    except exceptions.BotoCoreError:
        raise wrong(
            f"setting {' with '.join(variants)} gives no {store.name} endpoint in {region}"
        ) from None
    return f"https://{urlsplit(url).netloc}"
