# A kept payload in Secrets Manager keeps its names, and each change adds a version to each chunk.
# The stub names its own versions, so an older launch template version still boots.
#
# SSM numbers its versions, so any node could read them all. A payload there is replaced instead.
locals {
  has_versions = var.keep && !local.ssm
}

# Its random id ends the prefix. Replacing it deletes the secrets, with all of their versions.
resource "terraform_data" "names" {
  count            = local.has_versions ? 1 : 0
  triggers_replace = [var.name, var.kms_key_arn]

  lifecycle {
    create_before_destroy = true
  }
}

# Remembers the compressed stream, so that a Terraform that compresses differently changes nothing.
resource "terraform_data" "stream" {
  count            = local.has_versions ? 1 : 0
  triggers_replace = sensitive({ sha256 = sha256(local.plain), value = base64gzip(local.plain) })

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [triggers_replace.value]
  }
}

# Destroying this resource leaves the version in Secrets Manager, where its id still finds it.
#
# Some providers plan no replacement for a value that is still unknown, so the stream triggers one.
# If an apply stops before that, the next one sees that the value differs.
resource "aws_secretsmanager_secret_version" "kept" {
  count         = local.has_versions ? var.chunks : 0
  secret_id     = aws_secretsmanager_secret.chunk[count.index].arn
  secret_binary = local.pieces[count.index]

  lifecycle {
    create_before_destroy = true
    replace_triggered_by  = [terraform_data.stream]
  }
}
