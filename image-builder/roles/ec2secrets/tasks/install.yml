---
- name: Create the package's folders, beside cloud-init's
  ansible.builtin.file:
    path: "{{ ec2secrets_package }}{{ item }}"
    state: directory
    owner: root
    group: root
    mode: "0755"
  loop: ["", /cli, /boothook]

- name: Copy the package
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ ec2secrets_package }}/{{ item | regex_replace('^.*?/((cli/|boothook/)?[^/]+)$', '\\1') }}"
    owner: root
    group: root
    mode: "0644"
  with_fileglob:
    - "{{ ec2secrets_source }}/*.py"
    - "{{ ec2secrets_source }}/cli/*.py"
    - "{{ ec2secrets_source }}/boothook/*.sh"
  loop_control:
    label: "{{ item | basename }}"

- name: Byte-compile it, so that the first boot does not have to
  ansible.builtin.shell: umask 022 && {{ ec2secrets_python }} -I -m compileall {{ ec2secrets_package | quote }}
  environment:
    SOURCE_DATE_EPOCH: "" # if set, it makes compileall write every file on every run
  register: ec2secrets_compiled
  changed_when: "'Compiling' in ec2secrets_compiled.stdout"

- name: Install the command
  ansible.builtin.template:
    src: ec2secrets.j2
    dest: /usr/bin/ec2secrets # sudo's PATH on the RHEL family has no /usr/local/bin
    owner: root
    group: root
    mode: "0755"
