---
- name: Check that this image can work
  ansible.builtin.import_tasks: check.yml

- name: Install boto3 from the distribution
  ansible.builtin.include_tasks: boto3.yml
  when: not ec2secrets_found.botocore

- name: Install ec2secrets
  ansible.builtin.import_tasks: install.yml

- name: Select and configure the datasource
  ansible.builtin.template:
    src: 99_ec2secrets.cfg.j2
    dest: /etc/cloud/cloud.cfg.d/99_ec2secrets.cfg
    owner: root
    group: root
    mode: "{{ '0600' if ec2secrets_has_password | bool else '0644' }}"
  diff: false # the old file or the new may hold a proxy's password

- name: Look for EKS's nodeadm
  ansible.builtin.stat:
    path: "{{ item }}/systemd/system/nodeadm-run.service"
  loop: [/etc, /usr/local/lib, /usr/lib, /lib]
  register: ec2secrets_nodeadm

- name: Install nodeadm's drop-ins
  ansible.builtin.include_tasks: nodeadm.yml
  when: ec2secrets_nodeadm.results | selectattr('stat.exists') | list | length > 0

- name: Run ec2secrets doctor
  ansible.builtin.command: /usr/bin/ec2secrets doctor
  changed_when: false
