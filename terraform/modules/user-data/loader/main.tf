# Stores the node's code in Secrets Manager, and writes the loader that fetches it.
terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "tags" {
  description = "Tags for each secret."
  type        = map(string)
}

variable "payload_id" {
  description = "Changes whenever a kept payload beside the loader gets new versions."
  type        = string
  default     = null
}

module "region" {
  source = "../../internal/region"
}

# Its random id gives this copy of the module its own names, so two stacks never share a secret.
resource "terraform_data" "owner" {}

locals {
  id     = sha256(terraform_data.owner.id)
  folder = "ec2secrets-code/terraform/${substr(local.id, 0, 16)}"
  prefix = "${local.folder}/${substr(local.id, 16, 16)}"
}

# The names stay, and an upgrade adds a version to each secret. So an older loader finds its own code.
resource "aws_secretsmanager_secret" "code" {
  count                   = local.chunks
  name                    = "${local.prefix}-${count.index}"
  description             = "ec2secrets kept payload: chunks=${local.chunks} prefix=${local.prefix}"
  recovery_window_in_days = 0
  tags                    = var.tags

  lifecycle {
    create_before_destroy = true
  }
}

# Remembers each compressed piece, so that a Terraform that compresses differently changes nothing.
resource "terraform_data" "piece" {
  count = local.chunks
  triggers_replace = {
    sha256 = sha256(local.pieces[count.index])
    value  = sensitive(base64gzip(local.pieces[count.index])) # which keeps it out of a plan's text
  }

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [triggers_replace.value]
  }
}

# The provider makes a version's id from the time. If the code kept its ids when the payload changed,
# a new stub would show when an old payload was stored, and that payload's ids would be easy to guess.
resource "terraform_data" "payload" {
  triggers_replace = var.payload_id

  lifecycle {
    create_before_destroy = true
  }
}

# Destroying this resource leaves the version in Secrets Manager, where its id still finds it.
resource "aws_secretsmanager_secret_version" "code" {
  count         = local.chunks
  secret_id     = aws_secretsmanager_secret.code[count.index].arn
  secret_binary = terraform_data.piece[count.index].triggers_replace.value

  lifecycle {
    create_before_destroy = true
    replace_triggered_by  = [terraform_data.payload]
  }
}

locals {
  # The region comes from the stored values, so nothing can use the loader before they all exist.
  stored_arns = aws_secretsmanager_secret_version.code[*].secret_id
  code = {
    chunks      = local.chunks
    prefix      = local.prefix
    region      = one(distinct([for arn in local.stored_arns : split(":", arn)[3]]))
    sha256      = local.sha256
    suffix      = module.region.dns_suffix
    version_ids = aws_secretsmanager_secret_version.code[*].version_id
  }
  program = replace(file("${local.package}/loading/loader.txt"), "\r\n", "\n")

  # One ? for each character of the prefix's end, of the chunk's number, and of the ARN's random
  # ending. This also covers the code that 0.4.0 stored, which nodes read until the upgrade ends.
  any_chunk = "${local.folder}/????????????????-?-??????"
}

output "part" {
  description = "The loader, as the first part of the user-data."
  value = {
    content_type = "text/part-handler"
    content      = "#part-handler\n# ec2secrets-loader\nCODE=${jsonencode(local.code)}\n${local.program}"
  }
}

output "program" {
  description = "Nearly all of the loader's text. Unlike the part, it is known when planning."
  value       = local.program
}

output "statement" {
  description = "The IAM statement that lets a node read the code."
  value = {
    Effect   = "Allow"
    Action   = ["secretsmanager:GetSecretValue"]
    Resource = ["arn:${module.region.partition}:secretsmanager:${module.region.name}:*:secret:${local.any_chunk}"]
  }
}
