---
galaxy_info:
  role_name: ec2secrets
  namespace: ec2secrets
  author: The ec2secrets authors
  description: Install the cloud-init datasource that delivers user-data from Secrets Manager or SSM
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
