---
ec2secrets_source: "{{ role_path }}/files/ec2secrets"
ec2secrets_python: "{{ ec2secrets_shebang.stdout | regex_replace('^#! *', '') | trim }}"
ec2secrets_found: "{{ ec2secrets_probe.stdout | from_json }}"
ec2secrets_package: "{{ ec2secrets_found.packages }}/ec2secrets"
ec2secrets_has_password: "{{ '@' in ec2secrets_https_proxy | string }}"
