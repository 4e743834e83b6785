# Stores the content as chunks, in Secrets Manager or SSM. See docs/terraform.md.

# A change to anything that the chunks hold replaces this resource. That gives them a new prefix, or
# new versions if kept_versions.tf applies.
resource "terraform_data" "inputs" {
  triggers_replace = sensitive(sha256(jsonencode([local.content, var.store, var.name, var.chunks, var.kms_key_arn])))

  lifecycle {
    precondition {
      condition     = local.content_problems == ""
      error_message = local.content_problems
    }
    precondition {
      condition     = var.store != "ssm" || !can(regex("(?i)^(aws|ssm)", var.name))
      error_message = "In SSM, name cannot begin with aws or ssm."
    }
    precondition {
      condition     = length(base64encode(local.content)) <= 22369624
      error_message = "content is over the limit of 16 MiB."
    }
    # The random line is not known when planning, so this allows for the most that it can add.
    precondition {
      condition     = var.chunks >= local.needed
      error_message = "content needs ${local.needed} chunks: set chunks = ${local.needed} or more."
    }
    precondition {
      condition     = var.chunks <= local.estimate / 4
      error_message = "content is too short to fill ${var.chunks} chunks: set chunks = ${local.needed}."
    }
  }
}

# A random first line stops anyone from using the stub's public digest to test a guess at the content.
# The line is kept in triggers_replace because input is copied to an attribute that plans show.
# input remembers what keep was when the line was made.
resource "terraform_data" "random_line" {
  input            = var.keep
  triggers_replace = sensitive(replace(uuid(), "-", ""))

  lifecycle {
    ignore_changes        = [input, triggers_replace]
    replace_triggered_by  = [terraform_data.inputs]
    create_before_destroy = true
  }
}

locals {
  ssm = var.store == "ssm"

  # A chunk's description says whether it is kept. Updating a description would need another
  # permission, or write a parameter again, so changing keep changes the prefix instead. A payload
  # that release 0.1.0 stored has no first_keep. It stays without a description, and keeps its prefix.
  first_keep  = terraform_data.random_line.input
  is_marked   = local.first_keep != null
  keep_change = local.is_marked && local.first_keep != var.keep ? " keep=${var.keep}" : ""

  # As publishing/descriptions.py writes it, for `ec2secrets list` and `ec2secrets sweep`.
  use         = var.keep ? "kept" : "one-time"
  description = local.is_marked || local.has_versions ? "ec2secrets ${local.use} payload: chunks=${var.chunks} prefix=${local.prefix}" : null

  # This depends on both resources, so it is new even if an apply stopped after replacing only one.
  content_id = "${terraform_data.inputs.id} ${terraform_data.random_line.id}${local.keep_change}"

  id     = substr(sha256(local.has_versions ? terraform_data.names[0].id : local.content_id), 0, 32)
  prefix = "${local.ssm ? "/" : ""}${var.name}/${local.id}"
  plain  = sensitive("${terraform_data.random_line.triggers_replace}\n${local.content}")

  # Sizes are in characters of base64. The stream is cut into even pieces, at multiples of four.
  chunk_size = local.ssm ? 4000 : 65536
  estimate   = length(base64gzip(sensitive(local.content)))
  needed     = nonsensitive(sensitive(ceil((local.estimate + 128) / local.chunk_size)))
  stream     = local.has_versions ? terraform_data.stream[0].triggers_replace.value : base64gzip(local.plain)
  cuts       = [for n in range(var.chunks) : 4 * floor(n * length(local.stream) / 4 / var.chunks)]
  ends       = concat(slice(local.cuts, 1, var.chunks), [length(local.stream)])
  pieces     = [for n, cut in local.cuts : substr(local.stream, cut, local.ends[n] - cut)]
}

resource "aws_secretsmanager_secret" "chunk" {
  count                   = local.ssm ? 0 : var.chunks
  name                    = "${local.prefix}-${count.index}"
  description             = local.description
  kms_key_id              = var.kms_key_arn
  recovery_window_in_days = 0
  tags                    = var.tags

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [description]
  }
}

# A one-time payload's chunks never change, even if a later Terraform compresses differently.
resource "aws_secretsmanager_secret_version" "chunk" {
  count         = local.ssm || local.has_versions ? 0 : var.chunks
  secret_id     = aws_secretsmanager_secret.chunk[count.index].arn
  secret_binary = local.pieces[count.index]

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [secret_binary]
  }
}

resource "aws_ssm_parameter" "chunk" {
  count       = local.ssm ? var.chunks : 0
  name        = "${local.prefix}/${count.index}"
  description = local.description
  type        = "SecureString"
  value       = local.pieces[count.index]
  key_id      = var.kms_key_arn
  tags        = var.tags

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [description, value]
  }
}
