# The datasource removes this boothook. It runs only where the datasource has not read it.
message='ec2secrets is missing from this image, or is not the selected datasource. Build the image with the ec2secrets role.'
if [ -e /run/ec2secrets/status.json ]; then
  touch /run/ec2secrets/stub-ran
  message='a script ran the stub. Make it the user-data, or a MIME part of it.'
fi
echo "ec2secrets: FAILED: $message Nothing was fetched or deleted." | tee -a /dev/console >&2
exit 1
