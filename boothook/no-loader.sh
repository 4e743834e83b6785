touch /run/ec2secrets/stub-ran 2>/dev/null
echo 'ec2secrets: FAILED: the loader did not run. Keep it as the first MIME part. [misplaced-loader]' | tee -a /dev/console >&2
systemctl stop --no-block nodeadm-run 2>/dev/null
exit 1
