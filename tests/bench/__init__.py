"""What delivery adds to a boot, beside the AWS CLI and the bare calls."""
