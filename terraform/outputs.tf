locals {
  # Through the versions, so that nothing is given the stub before its chunks have their values.
  arns = local.ssm ? aws_ssm_parameter.chunk[*].arn : aws_secretsmanager_secret_version.chunk[*].secret_id

  pointer = merge(
    {
      version = 1
      store   = var.store
      region  = split(":", local.arns[0])[3]
      prefix  = local.prefix
      chunks  = var.chunks
      sha256  = nonsensitive(sensitive(sha256(local.plain)))
      keep    = var.keep
    },
    { for key in compact([var.kms_key_arn]) : "kms_key" => key },
  )
  boothook = join("", [
    "#cloud-boothook\n#!/bin/sh\n# ec2secrets-stub ${jsonencode(local.pointer)}\n",
    file("${path.module}/../boothook/guard.sh"),
    file("${path.module}/../boothook/missing.sh"),
  ])

  # cloud-init mangles or skips a part that is not plain ASCII, so such a part goes in base64.
  parts = [
    for n, text in local.public_texts : join("", [
      "Content-Type: ${local.public_types[n]}",
      startswith(local.public_types[n], "text/") ? "; charset=\"utf-8\"" : "",
      length(regexall("[^\\t\\n -~]", text)) > 0 ? "\nContent-Transfer-Encoding: base64\n\n${base64encode(text)}" : "\n\n${text}",
    ])
  ]
  boundary = substr(sha256(jsonencode([local.parts, local.boothook])), 0, 32)
  user_data = base64encode(join("\n--${local.boundary}", concat(
    ["MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"${local.boundary}\"\n"],
    [for part in local.parts : "\n${part}"],
    ["\nContent-Type: text/cloud-boothook; charset=\"utf-8\"\n\n${local.boothook}", "--\n"],
  )))

  actions = local.ssm ? ["ssm:GetParameter", "ssm:DeleteParameter"] : ["secretsmanager:GetSecretValue", "secretsmanager:DeleteSecret"]

  # IAM limits a policy's size, so many chunks are named by a pattern. The prefix is random.
  resources = var.chunks <= 10 ? local.arns : [replace(local.arns[0], "/0(-[A-Za-z0-9]{6})?$/", "*")]
}

output "user_data" {
  description = "The stub in base64, for a launch template's user_data or an instance's user_data_base64."
  value       = local.user_data

  precondition {
    condition     = !contains(local.public_types, "")
    error_message = "Each of public_parts must begin with #!, #cloud-config, ## template: jinja, #cloud-boothook or #include, or be a NodeConfig. Give a MIME document's parts one by one."
  }
  # The stub's exact size is known only at apply. This catches the plain case when planning.
  precondition {
    condition     = length(base64encode(join("", local.parts))) / 4 * 3 <= 15500
    error_message = "public_parts put the stub over EC2's limit of 16,384 bytes. Move some into content."
  }
  precondition {
    condition     = length(replace(local.user_data, "=", "")) <= 21846
    error_message = "The stub is over EC2's limit of 16,384 bytes. Move parts from public_parts into content."
  }
}

output "iam_policy" {
  description = "The least IAM policy for the node's role, as JSON."
  value = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [{ Effect = "Allow", Action = slice(local.actions, 0, var.keep ? 1 : 2), Resource = tolist(local.resources) }],
      [for key in compact([var.kms_key_arn]) : { Effect = "Allow", Action = ["kms:Decrypt"], Resource = [key] }],
    )
  })
}

output "prefix" {
  description = "How the names of the current chunks begin."
  value       = local.prefix
}
