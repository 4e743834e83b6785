---
- name: Gather the facts that the play left out
  ansible.builtin.setup:
    gather_subset: [min]
  when: ansible_facts['os_family'] is not defined

- name: Refuse a misspelt variable
  ansible.builtin.fail:
    msg: The ec2secrets role has no variable {{ item }}. Its variables are in defaults/main.yml.
  loop: "{{ query('ansible.builtin.varnames', '^ec2secrets_') }}"
  when: item | regex_replace('^ec2secrets_', '') not in ec2secrets_names

- name: Refuse Flatcar
  ansible.builtin.fail:
    msg: >-
      ec2secrets is a cloud-init datasource, and Flatcar boots with Ignition.
      Leave this role out of Flatcar builds.
  when: "'flatcar' in (ansible_facts['os_family'] ~ ansible_facts['distribution']) | lower"

- name: Find the Python that cloud-init runs on
  ansible.builtin.shell: head -n 1 "$(PATH="$PATH:/usr/local/bin" command -v cloud-init)"
  register: ec2secrets_shebang
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse an image without cloud-init
  ansible.builtin.fail:
    msg: ec2secrets needs the distribution's cloud-init. Install it before this role.
  when: "'python' not in ec2secrets_python"

- name: Ask that Python for its version
  ansible.builtin.command: "{{ ec2secrets_python }} -c 'import sys; sys.exit(sys.version_info < (3, 9))'"
  register: ec2secrets_version
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse a Python before 3.9
  ansible.builtin.fail:
    msg: >-
      cloud-init runs on {{ ec2secrets_python }}, and ec2secrets needs Python 3.9 or later.
      Amazon Linux 2's cloud-init runs on Python 2: use Amazon Linux 2023 or another newer base.
  when: ec2secrets_version.rc != 0

- name: Ask that Python where its packages are
  ansible.builtin.command:
    cmd: "{{ ec2secrets_python }} -I -" # as at boot, without the build's PYTHONPATH
    stdin: |
      import json, pathlib
      from importlib.util import find_spec
      packages = pathlib.Path(find_spec("cloudinit").origin).parents[1]
      print(json.dumps({"packages": str(packages), "botocore": bool(find_spec("botocore"))}))
  register: ec2secrets_probe
  changed_when: false
  check_mode: false
