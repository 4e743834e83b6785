---
ec2secrets_source: "{{ role_path }}/files/ec2secrets"
ec2secrets_python: "{{ ec2secrets_shebang.stdout | regex_replace('^#! *', '') | trim }}"
ec2secrets_found: "{{ ec2secrets_probe.stdout | from_json }}"
ec2secrets_package: "{{ ec2secrets_found.packages }}/ec2secrets"
ec2secrets_has_password: "{{ '@' in ec2secrets_https_proxy | string }}"

# Every ec2secrets_* name: the settings, this file's, and the tasks' results.
ec2secrets_names: >-
  {{
    'deadline_seconds endpoint_url use_fips_endpoint use_dualstack_endpoint https_proxy ca_bundle
    secretsmanager_endpoint_url ssm_endpoint_url
    source python found package has_password names
    shebang version probe copied compiled nodeadm units'.split()
  }}
