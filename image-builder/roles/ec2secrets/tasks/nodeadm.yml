---
- name: Create the folder for nodeadm-run's drop-ins
  ansible.builtin.file:
    path: /etc/systemd/system/nodeadm-run.service.d
    state: directory
    owner: root
    group: root
    mode: "0755"

- name: Keep an EKS node from joining without its payload
  ansible.builtin.copy:
    src: nodeadm-run.conf
    dest: /etc/systemd/system/nodeadm-run.service.d/ec2secrets.conf
    owner: root
    group: root
    mode: "0644"

- name: Ask whether the payload drop-ins suit nodeadm's units
  ansible.builtin.command: /usr/bin/ec2secrets nodeadm check-units
  register: ec2secrets_units
  changed_when: false
  failed_when: ec2secrets_units.rc not in [0, 3]

- name: Let nodeadm take its whole NodeConfig from the payload
  when: ec2secrets_units.rc == 0
  block:
    - name: Create the folder for nodeadm-config's drop-in
      ansible.builtin.file:
        path: /etc/systemd/system/nodeadm-config.service.d
        state: directory
        owner: root
        group: root
        mode: "0755"

    - name: Install the payload drop-ins
      ansible.builtin.copy:
        src: "{{ item }}-payload.conf"
        dest: /etc/systemd/system/{{ item }}.service.d/ec2secrets_payload.conf
        owner: root
        group: root
        mode: "0644"
      loop: [nodeadm-config, nodeadm-run]

- name: Leave the payload drop-ins out of units that they would break
  when: ec2secrets_units.rc == 3
  block:
    - name: Remove those of an earlier build
      ansible.builtin.file:
        path: /etc/systemd/system/{{ item }}.service.d/ec2secrets_payload.conf
        state: absent
      loop: [nodeadm-config, nodeadm-run]

    - name: Say what this image cannot do
      ansible.builtin.debug:
        msg: Nodes of this image need a public NodeConfig, because {{ ec2secrets_units.stdout }}.
