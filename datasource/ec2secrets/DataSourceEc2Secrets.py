"""The datasource: cloud-init's own Ec2, which also runs node/boot.py in the network stage.

The instance's user-data may be a stub: a public pointer to the real user-data, or payload, which is
in Secrets Manager or SSM. node/boot.py fetches the payload, and this class gives it to cloud-init.

cloud-init's quirks, which shape this class:
- It calls setup() only in the network stage, before it reads user-data, and activate() after.
- It pickles the object between stages, so the object keeps nothing but bytes and flags.
- Ec2 resets userdata_raw to the stub on every crawl, hotplug included. We leave the stub there,
  and answer get_userdata_raw() with the payload.
- Ec2 takes a failed request for user-data to mean that there is none.
- `dsname` stays "Ec2", so the settings under `datasource: Ec2:` keep working.
"""

from __future__ import annotations

import copy
import functools
import inspect
from email.message import Message
from pathlib import Path
from typing import Any

from cloudinit import sources, ssh_util, stages
from cloudinit.distros import ug_util
from cloudinit.sources import DataSourceEc2 as ec2

from . import garbage
from .aws import certificates
from .node import failed_modules, stage

# User-data with one of these in it probably has a stub or a reference. The second is in the stub of
# Cluster API Provider AWS. A wrong guess only costs time.
_SIGNS_OF_SECRETS = (b"ec2secrets", b"/etc/secret-userdata.txt")


class DataSourceEc2Secrets(ec2.DataSourceEc2):
    # These two names are in the pickles that earlier releases wrote, so they cannot change.
    _replacement: bytes | None = None  # what cloud-init reads in place of the instance's user-data
    _may_have_missed_user_data = False  # Ec2 found no user-data, perhaps because a request failed

    reads_set_lines = True  # tells the loader that this release reads `# ec2secrets-set` lines

    @garbage.uncollected()
    def setup(self, is_new_instance: bool) -> None:
        """Fetch the payload and the referenced secrets, before cloud-init reads the user-data."""
        if _probably_has_secrets(self.userdata_raw):
            certificates.preload()
        from . import json_patches  # these are here, so that the other stages do not pay for them
        from .node import boot, facts, units

        super().setup(is_new_instance)
        units.renew()
        include_errors: list[Exception] = []
        host = boot.Host(
            user_data=self.userdata_raw or b"",
            may_have_missed_user_data=self._may_have_missed_user_data,
            instance_id=self.get_instance_id(),
            region=self.region,
            metadata_address=self.metadata_address,
            cloud_folder=Path(self.paths.get_cpath()),
            instance_folder=Path(self.paths.get_ipath_cur()),
            read_config=functools.cache(self._image_config),
            expand=lambda user_data: self._expand(user_data, include_errors),
            facts=facts.of(self),
            get_readers=self._readers,
            read_login=self._default_login,
        )
        replacement, report = boot.run(host)
        self._hand_over(replacement)
        if report.state == "delivered":
            json_patches.hide_errors()
        if replacement is None:
            self._may_have_missed_user_data = False
        if include_errors and report.state != "failed":
            boot.wait_for_deletion()  # activate() will not be called
            # An #include failed, so fail the stage as cloud-init would. If cloud-init tried again
            # instead, it could get parts that we have not checked.
            raise include_errors[0]

    def activate(self, cfg: dict[str, Any], is_new_instance: bool) -> None:
        """Finish the delivery, after cloud-init has read the user-data."""
        from .node import boot

        super().activate(cfg, is_new_instance)
        boot.wait_for_deletion()
        stage.record_user_data_read()
        if self._has_part_handler():
            garbage.collect_as_usual()  # the handler may leave its files for Python's exit to close

    def get_userdata_raw(self) -> Any:
        if self._replacement is None:
            return super().get_userdata_raw()
        return self._replacement

    def get_config_obj(self) -> Any:
        """Return the datasource's cloud-config, which stops later stages if ours was killed."""
        cloud_config = Path(self.paths.get_ipath_cur("cloud_config"))
        failed_modules.watch(cloud_config.parent)
        stopping_config = stage.config_after_a_kill(self.userdata_raw or b"", cloud_config)
        return stopping_config or super().get_config_obj()

    def drop_user_data(self) -> None:
        """Remove the payload from this object, so that `ec2secrets forget` can pickle it again."""
        self._replacement = b""
        self.userdata = None
        # cloud-init has merged the payload's cloud-config into both of these.
        self.sys_cfg = _base_config(self.paths.run_dir)
        self.distro._cfg = self.sys_cfg.get("system_info", {})

    def _get_data(self) -> Any:
        """Read the metadata as Ec2 does, and note whether the user-data came back empty."""
        found = super()._get_data()
        if found:
            is_aws = self.cloud_name == ec2.CloudNames.AWS
            self._may_have_missed_user_data = is_aws and not self.userdata_raw
        return found

    def _hand_over(self, user_data: bytes | None) -> None:
        """Set the user-data that cloud-init reads. None means the instance's own."""
        if user_data != self._replacement:
            self._replacement = user_data
            self.userdata = None  # cloud-init's cache of the processed user-data

    def _expand(self, user_data: bytes | None, errors: list[Exception]) -> Message:
        """Have cloud-init split user-data into parts, and follow its #include lines.

        cloud-init caches the result, so it fetches nothing twice. An error is also put in `errors`.
        """
        self._hand_over(user_data)
        try:
            message: Message = self.get_userdata(apply_filter=True)
        except Exception as error:
            errors.append(error)
            raise
        return message

    def _has_part_handler(self) -> bool:
        """Tell whether cloud-init has loaded one, from the image or from the user-data."""
        from .node import handover

        if any(Path(self.paths.get_cpath("handlers")).glob("*.py")):
            return True
        return self.userdata is not None and handover.has_part_handler(self.userdata)

    def _readers(self) -> Any:
        from .readers import Readers  # here, because only a boot with a new payload needs it

        return Readers(self)

    def _image_config(self) -> Any:
        """Return the image's own cloud-init configuration, without any from user-data."""
        earlier_configs = Path(self.paths.get_cpath()).glob("instances/*/*cloud-config.txt")
        if any(path.stat().st_size for path in earlier_configs):
            return _base_config(self.paths.run_dir)  # sys_cfg may have one of them merged in
        return self.sys_cfg

    def _default_login(self) -> Any:
        """Describe the login that cloud-init gives on this image when there is no user-data."""
        from .node.login import Defaults  # here, because only a boot after a failed one needs it

        config = copy.deepcopy(self._image_config())  # cloud-init changes it as it reads it
        users, _ = ug_util.normalize_users_groups(config, self.distro)
        keys = self.get_public_ssh_keys()
        return Defaults(list(users), keys, lambda user: ssh_util.extract_authorized_keys(user)[0])


def _probably_has_secrets(user_data: object) -> bool:
    return isinstance(user_data, bytes) and any(sign in user_data for sign in _SIGNS_OF_SECRETS)


def _base_config(run_dir: str) -> Any:
    """Read the image's own configuration again, with no user-data merged in."""
    arguments = {
        "run_dir": run_dir,
        "instance_data_file": f"{run_dir}/instance-data-sensitive.json",
    }
    # The function's parameters vary with the release of cloud-init.
    parameters = inspect.signature(stages.fetch_base_config).parameters
    accepted = {name: value for name, value in arguments.items() if name in parameters}
    return stages.fetch_base_config(**accepted)


class DataSourceEc2SecretsLocal(DataSourceEc2Secrets, ec2.DataSourceEc2Local):
    """The datasource for the local stage. The network stage unpickles it, and calls setup()."""


datasources = [
    (DataSourceEc2SecretsLocal, (sources.DEP_FILESYSTEM,)),
    (DataSourceEc2Secrets, (sources.DEP_FILESYSTEM, sources.DEP_NETWORK)),
]


def get_datasource_list(depends: list[str]) -> Any:
    return sources.list_from_depends(depends, datasources)
