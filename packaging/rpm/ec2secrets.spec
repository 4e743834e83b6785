# cloud-init runs on Python 3.9 in both Amazon Linux 2023 and the RHEL 9 family.
%global site /usr/lib/python3.9/site-packages

# Every rpm reads gzip. In FIPS mode, rpm refuses a package whose files have MD5 digests.
%global _binary_payload w9.gzdio
%global _binary_filedigest_algorithm 8
%global _rpmformat 4

# Nothing of the build's host or time goes into the package.
%global _buildhost reproducible
%global use_source_date_epoch_as_buildtime 1
%global __os_install_post %{nil}
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm

Name:      ec2secrets
Version:   %{wheel_version}
Release:   1
Summary:   A cloud-init datasource for secret EC2 user-data
License:   Apache-2.0
BuildArch: noarch
AutoReqProv: no
Requires:  python(abi) = 3.9
Requires:  cloud-init >= 20.4
Requires:  python3-botocore >= 1.20
Requires:  python3-jinja2
Requires:  python3-jsonpatch
Requires:  python3-pyyaml
Requires:  python3-urllib3 >= 1.25.10
Requires:  ca-certificates
Requires:  findutils
Requires:  grep

%description
ec2secrets fetches an instance's user-data from AWS Secrets Manager or SSM
Parameter Store, and cloud-init runs it in the same boot.

Installing it does not select the datasource. Run "ec2secrets enable" for that.

%install
umask 022
"%{_sourcedir}/stage.sh" "%{wheel}" "%{buildroot}" %{site} rpm
"%{_sourcedir}/help.sh" "%{buildroot}" %{site} /usr/share/zsh/site-functions
install -D -m 644 "%{_sourcedir}/dnf_plugin.py" "%{buildroot}%{site}/dnf-plugins/ec2secrets_removal.py"
install -D -m 644 /usr/share/common-licenses/Apache-2.0 "%{buildroot}/usr/share/licenses/ec2secrets/LICENSE"
find "%{buildroot}" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +

%pre -f %{_sourcedir}/refuse-other-copy.sh

%posttrans
# This runs after an older package's files are gone.
set -e
/usr/share/ec2secrets/configure %{site}
# The host that built the package has another Python, so the modules are compiled here.
umask 022
/usr/bin/python3 -I -m compileall -q %{site}/ec2secrets

%preun
# The argument is 0 for a removal, and 1 for an upgrade.
set -e
if [ "$1" = 0 ]; then
  /usr/bin/ec2secrets disable
fi
find %{site}/ec2secrets -name __pycache__ -prune -exec rm -r {} +
rm -f %{site}/dnf-plugins/__pycache__/ec2secrets_removal.*.pyc

%files
/usr/bin/ec2secrets
/usr/share/ec2secrets
/usr/share/bash-completion/completions/ec2secrets
/usr/share/zsh/site-functions/_ec2secrets
%doc /usr/share/man/man1/ec2secrets.1.gz
%{site}/ec2secrets
%{site}/ec2secrets-%{version}.dist-info
%{site}/dnf-plugins/ec2secrets_removal.py
%dir /usr/share/licenses/ec2secrets
%license /usr/share/licenses/ec2secrets/LICENSE
