#!/bin/sh
# Runs in the guest. Usage: peer_curl.sh JOB-WAY IMDS NAME...
# The job `files` writes each secret to a file. `payload` joins the chunks, saves them and deletes them.
# WAY is `each`, for a curl for each call, or `one`, for --parallel.
set -eu
job=$1 imds=$2
shift 2
umask 277
url=https://secretsmanager.us-east-1.amazonaws.com/
roles=$imds/latest/meta-data/iam/security-credentials

token=$(curl -fsS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$imds/latest/api/token")
role=$(curl -fsS -H "X-aws-ec2-metadata-token: $token" "$roles/")
options=$(curl -fsS -H "X-aws-ec2-metadata-token: $token" "$roles/$role" | jq -r '
  "user = \"\(.AccessKeyId):\(.SecretAccessKey)\"", "header = \"X-Amz-Security-Token: \(.Token)\""')

# Print curl's options for one call on the secret $1. printf starts no process.
operation=GetSecretValue more=
request() {
  printf '%s\n' "$options" "url = $url" fail 'aws-sigv4 = aws:amz:us-east-1:secretsmanager' \
    'header = "Content-Type: application/x-amz-json-1.1"' \
    "header = \"X-Amz-Target: secretsmanager.$operation\"" "data = {\"SecretId\":\"$1\"$more}"
}

# Make the call for each secret, and put the replies in /run/replies.
call_all() {
  if [ "${job#*-}" = each ]; then
    for name; do
      request "$name" | curl -sS -K - >"/run/replies/${name##*/}" &
    done
    wait
    return
  fi
  for name; do
    [ "$name" = "$1" ] || echo next
    request "$name"
    echo "output = /run/replies/${name##*/}"
  done | curl -sS --parallel --parallel-immediate -K -
}

mkdir /run/replies
call_all "$@"
cd /run/replies
if [ "${job%-*}" = files ]; then
  eval "$(jq -r '@sh "printf %s \(.SecretString) >/etc/app/\(input_filename)"' -- *)"
else
  replies=
  for name; do replies="$replies ${name##*/}"; done
  # shellcheck disable=SC2086  # the names have no spaces
  jq -r .SecretBinary $replies | base64 -d | gunzip >/etc/app/payload
  operation=DeleteSecret more=',"ForceDeleteWithoutRecovery":true'
  call_all "$@"
fi
rm -r /run/replies
