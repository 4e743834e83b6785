# The datasource removes this boothook. It runs only where the datasource does not.
message='ec2secrets: FAILED: ec2secrets is missing from this image, or is not the selected datasource. The secret user-data was not fetched, and nothing was deleted. Build the image with the ec2secrets role.'
echo "$message" >&2
echo "$message" >>/dev/console
exit 1
