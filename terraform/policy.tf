# The least IAM policy that lets a node read the chunks, the references and the loader's code.
locals {
  # The ARNs come from the secrets' versions, so nothing gets the stub before its chunks have values.
  arns = concat(
    aws_ssm_parameter.chunk[*].arn,
    aws_secretsmanager_secret_version.chunk[*].secret_id,
    aws_secretsmanager_secret_version.kept[*].secret_id,
  )
  chunk_arn = regex("^(?P<start>arn:(?P<partition>[^:]+):[^:]+:(?P<region>[^:]+):[^:]*):", local.arns[0])

  # One ? for each digit of a chunk's number. The prefix ends in a random id, so no other name
  # matches. AWS ends a secret's ARN with six random characters. If the policy had the exact ARN, a
  # request for a deleted chunk could fail as access denied instead of not found.
  numbers = slice(["?", "??", "???", "????"], 0, length(tostring(var.chunks - 1)))
  resources = [
    for number in local.numbers :
    local.ssm ? "${local.chunk_arn.start}:parameter${local.prefix}/${number}" : "${local.chunk_arn.start}:secret:${local.prefix}-${number}-??????"
  ]
  actions = local.ssm ? ["ssm:GetParameter", "ssm:DeleteParameter"] : ["secretsmanager:GetSecretValue", "secretsmanager:DeleteSecret"]

  # Unlike a host name, kms:ViaService ends in amazonaws.com in every partition.
  through_the_store = { StringEquals = { "kms:ViaService" = "${var.store}.${local.chunk_arn.region}.amazonaws.com" } }

  # AWS labels the last version AWSPREVIOUS, and the provider cannot take that label off. Without this,
  # a new node could read the last payload. A node that names its version by id is not affected.
  deny_previous = {
    Effect   = "Deny"
    Action   = ["secretsmanager:GetSecretValue"]
    Resource = local.resources
    Condition = {
      StringEquals = { "secretsmanager:VersionStage" = "AWSPREVIOUS" }
      Null         = { "secretsmanager:VersionId" = "true" }
    }
  }

  statements = concat(
    [{ Effect = "Allow", Action = slice(local.actions, 0, var.keep ? 1 : 2), Resource = local.resources }],
    [for statement in [local.deny_previous] : statement if local.has_versions],
    [
      for key in compact([var.kms_key_arn]) :
      { Effect = "Allow", Action = ["kms:Decrypt"], Resource = [key], Condition = local.through_the_store }
    ],
    module.references.statements,
    module.loader[*].statement,
  )
}
