# ec2secrets guard: stop here in cloud-init's local stage, and once a payload has been delivered.
if grep -Eqs '"stage": *"init-local"' /run/cloud-init/status.json ||
  grep -Es '"state": *"delivered"' /run/ec2secrets/status.json | grep -Eqv '"prefix": null.*"name"'; then
  exit 0
fi
