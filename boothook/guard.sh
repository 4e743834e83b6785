# ec2secrets guard: stop here in cloud-init's local stage, and once the datasource has delivered.
if grep -Eqs '"stage": *"init-local"' /run/cloud-init/status.json ||
  grep -Eqs '"state": *"delivered"' /run/ec2secrets/status.json; then
  exit 0
fi
