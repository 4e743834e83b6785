#!/bin/sh
# Usage: KEY_ID=KEY find-key.sh
# Print the fingerprint of the one signing key that KEY_ID names in gpg's keyring.
# No message repeats KEY_ID, in case it was set to the private key itself.
set -eu

refuse() {
  echo "$1" >&2
  echo "'gpg --list-secret-keys' shows your keys, and docs/ami.md shows how to make one." >&2
  exit 1
}

if [ -z "${KEY_ID:-}" ]; then
  refuse "Set KEY_ID to the fingerprint or email address of your signing key."
fi
if ! listing=$(gpg --batch --with-colons --list-secret-keys -- "$KEY_ID" 2>/dev/null); then
  refuse "KEY_ID names no private key in gpg's keyring."
fi
if [ "$(echo "$listing" | grep -c '^sec:')" != 1 ]; then
  refuse "KEY_ID names more than one key. Use a fingerprint."
fi

# In a key's line, field 2 is its validity, 4 is its algorithm, and 12 is what it can do.
algorithms=$(echo "$listing" | awk -F: '/^(sec|ssb):/ && $2 !~ /[er]/ && $12 ~ /s/ { print $4 }')
if [ -z "$algorithms" ]; then
  refuse "That key cannot sign. It may have expired, or been revoked."
fi
rsa=1
if echo "$algorithms" | grep -qvx "$rsa"; then
  refuse "That key is not an RSA key, so the rpm of Amazon Linux 2023 or RHEL 9 may not accept it."
fi
# dnf 4 skips such a key when it checks an index, and then reports "Bad GPG signature".
if [ -z "$(echo "$listing" | awk -F: '/^sec:/ && $12 ~ /s/')" ]; then
  refuse "Only a subkey of that key can sign, and dnf does not accept that. Use a key whose primary key can sign."
fi

echo "$listing" | awk -F: '/^fpr:/ { print $10; exit }'
