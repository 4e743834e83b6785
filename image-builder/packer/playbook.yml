---
- name: Add ec2secrets to an image
  hosts: all
  become: true
  roles:
    - ec2secrets
